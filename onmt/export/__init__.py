"""Exports: self-contained model folders, for serving."""
