"""Stored forms of tensors."""
