"""The one exception that reaches a person."""


class CtxvetError(Exception):
    """A failure with a one-line message that names its cause."""


def describe(error: CtxvetError | OSError) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def check_name(name: str) -> None:
    """Drafts, events and JSON hold text, so they cannot name a file whose name is not text."""
    try:
        name.encode()
    except UnicodeEncodeError:
        raise CtxvetError(f"{name.encode(errors='replace').decode()}: this name is not valid UTF-8") from None
