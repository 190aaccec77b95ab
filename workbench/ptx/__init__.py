"""Parse PTX."""
