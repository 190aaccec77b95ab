"""Python values as the bytes of a kernel's parameters."""
