"""Feeds our parsers damaged input. `python -m tests.fuzz --help` shows how to run it for longer."""
