"""The files in texts/, which keep code and long prose out of the stories."""

import re
from pathlib import Path


def load(name: str) -> dict[str, str]:
    """The sections of texts/NAME.txt. A line `-- key --` starts each."""
    source = (Path(__file__).parent / "texts" / f"{name}.txt").read_text(encoding="utf-8")
    _, *parts = re.split(r"^-- (\S+) --\n", source, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))
