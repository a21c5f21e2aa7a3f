"""Files as segments of text with inline codes, read and written back. It knows no model."""
