"""Running graphs: sessions, and the plans that they make and keep."""
