"""The error that a command prints without a traceback."""


class UserError(Exception):
    """A fault in the user's files or settings. The message names the place and the way out."""


def unsupported(feature: str) -> UserError:
    """For a feature of OpenNMT-tf that is not built yet, and without which a run cannot go on."""
    return UserError(f"{feature} is not supported yet.")
