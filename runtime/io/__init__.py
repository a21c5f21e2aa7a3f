"""File formats: checkpoints, GraphDefs, TFRecords and event files."""

from runtime.io.records import TFRecordWriter

__all__ = ["TFRecordWriter"]
