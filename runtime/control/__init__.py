"""Functional control flow: ops that hold subgraphs."""
