"""From source files to an executable."""
