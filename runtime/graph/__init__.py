"""The data model: dtypes, shapes, op definitions and the graphs made of them.

The modules import in one direction: `opdef` and `scopes` use `graph`, which uses `operation`, which
uses `tensor`. A tensor points back to its operation, and an operation to its graph and definition,
but they need those classes only for annotations.
"""
