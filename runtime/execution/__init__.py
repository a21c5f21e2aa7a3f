"""Running graphs: sessions, and the execution plans that they compile and cache."""
