"""What copies of the first release's `notebooks/course.py` import. Nothing else may use it."""
