"""Instructions that move or multiply whole tiles, or filter textures. They run in NumPy, a warp at a time."""
