"""Pictures: results become one model (`model.py`), drawn live by a widget and saved by matplotlib."""
