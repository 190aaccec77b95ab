"""The scheduler, memory and checker: native code (see `native`), compiled once and cached."""
