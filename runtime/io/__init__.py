"""Stored forms of tensors."""

from runtime.io.records import TFRecordWriter

__all__ = ["TFRecordWriter"]
