"""Errors raised while a graph runs or a stored tensor is read, under TensorFlow's names."""

__all__ = [
    "DataLossError",
    "FailedPreconditionError",
    "InvalidArgumentError",
    "NotFoundError",
    "OpError",
    "ResourceExhaustedError",
]


class OpError(Exception):
    """Base of the runtime's errors."""


class InvalidArgumentError(OpError):
    """An op received a value that it cannot work on, or a placeholder was not fed."""


class FailedPreconditionError(OpError):
    """A variable was used before it had a value."""


class ResourceExhaustedError(OpError):
    """Memory ran out."""


class NotFoundError(OpError):
    """A file, or a tensor in a file, does not exist."""


class DataLossError(OpError):
    """A file is truncated or corrupt."""
