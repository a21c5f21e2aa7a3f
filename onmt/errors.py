"""Errors for the user, which a command prints without a traceback."""

import contextlib
from collections.abc import Iterator


class UserError(Exception):
    """An error in the user's files or settings. The message says where, and how to fix it."""


def unsupported(feature: str) -> UserError:
    """Returns the error for an OpenNMT-tf feature that a run needs but that is not implemented."""
    return UserError(f"{feature} is not supported yet.")


def require_part(argument: str, value: object, kind: type) -> None:
    """Checks an argument's type early, so that the error points at the model file's line."""
    if not isinstance(value, kind):
        hint = f": write {value.__name__}()" if isinstance(value, type) else f", not {value!r}"
        raise TypeError(f"{argument} must be an instance of {kind.__name__}{hint}")


@contextlib.contextmanager
def importing_extra(extra: str, feature: str) -> Iterator[None]:
    """Turns the failed import of an optional library into the command that installs it."""
    try:
        yield
    except ImportError as error:
        raise UserError(f"{feature} needs {error.name}: `pip install onmt[{extra}]`.") from None
