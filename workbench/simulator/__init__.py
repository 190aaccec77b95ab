"""PTX and bytes in; bytes, accesses and raw events out."""
