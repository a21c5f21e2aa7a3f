"""Errors raised while a graph runs or a stored tensor is read, under TensorFlow's names."""

__all__ = [
    "DataLossError",
    "DeadlineExceededError",
    "FailedPreconditionError",
    "InvalidArgumentError",
    "NotFoundError",
    "OpError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "UnavailableError",
]


class OpError(Exception):
    """Base class of the runtime's errors."""

    @property
    def message(self) -> str:
        """The error's text, which is also its `str()`."""
        return str(self)


class InvalidArgumentError(OpError):
    """An op got invalid inputs, a placeholder was not fed, or a device does not exist."""


class DeadlineExceededError(OpError):
    """A run took longer than its timeout."""


class FailedPreconditionError(OpError):
    """A variable was read before its initialization, or a required package or port is missing."""


class ResourceExhaustedError(OpError):
    """Memory ran out."""


class NotFoundError(OpError):
    """A file, or a tensor in a file, does not exist."""


class OutOfRangeError(OpError):
    """For programs to raise at the end of their input."""


class DataLossError(OpError):
    """A file is truncated or corrupt."""


class PermissionDeniedError(OpError):
    """A cluster would accept unauthenticated connections from beyond loopback."""


class UnavailableError(OpError):
    """Another task of the cluster did not start, or was lost."""
