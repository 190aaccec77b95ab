"""The simulated device's address space."""
