"""PTX and bytes in; bytes, accesses and typed events out."""
