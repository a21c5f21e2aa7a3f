"""Errors for the user, which a command prints without a traceback."""


class UserError(Exception):
    """A fault in the user's files or settings. The message names the place and the way out."""


def unsupported(feature: str) -> UserError:
    """For a feature of OpenNMT-tf that is not built yet, and without which a run cannot go on."""
    return UserError(f"{feature} is not supported yet.")


def require_part(argument: str, value: object, kind: type) -> None:
    """Catches a slip in a model file while its line is still known."""
    if not isinstance(value, kind):
        hint = f": write {value.__name__}()" if isinstance(value, type) else f", not {value!r}"
        raise TypeError(f"{argument} must be an instance of {kind.__name__}{hint}")
