"""What a model's name and a client's version say about the window."""

import re

STANDARD_WINDOW = 200_000
LARGE_WINDOW = 1_000_000

# The first release of each line whose window is 1M by default.
_LARGE_FROM = {"opus": (4, 7), "sonnet": (5, 0), "haiku": (5, 5), "fable": (0, 0), "mythos": (0, 0)}
_NAME = re.compile(rf"(?:(\d)(?:[-.](\d))?-)?({'|'.join(_LARGE_FROM)})(?:-(\d)(?!\d)(?:[-.](\d)(?!\d))?)?")


def release(model: str) -> tuple[str, tuple[int, int]] | None:
    """Returns ("opus", (4, 7)) for claude-opus-4-7, and None for a model that is not Claude's."""
    if not (found := _NAME.search(model.lower())):
        return None
    major, minor = found.group(1, 2) if found[1] else found.group(4, 5)
    return found[3], (int(major or 0), int(minor or 0))


def known_window(model: str) -> int:
    """Returns 0 for an unknown model."""
    if not (found := release(model)):
        return 0
    line, number = found
    return LARGE_WINDOW if "[1m]" in model or number >= _LARGE_FROM[line] else STANDARD_WINDOW


def api_window(model: str) -> int:
    """Returns what the API allows. Claude Code asks for 1M on the 4.6 models only when told to."""
    return LARGE_WINDOW if release(model) in (("opus", (4, 6)), ("sonnet", (4, 6))) else known_window(model)


def short_name(model: str) -> str:
    return re.sub(r"^.*claude-|-20\d{6}.*$", "", model)


def version_of(client_version: str) -> tuple[int, ...]:
    """An unknown version counts as the newest."""
    return tuple(map(int, re.findall(r"[0-9]{1,6}", client_version)[:3])) or (999,)
