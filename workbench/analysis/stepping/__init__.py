"""Replay one block of a traced launch, to see its values: line by line, or backwards from a result."""
