"""The one exception that reaches a person."""


class CtxvetError(Exception):
    """A failure with a one-line message that names its cause."""


def describe(error: CtxvetError | OSError) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
