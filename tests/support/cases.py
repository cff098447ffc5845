"""The synthetic transcripts in `tests/cases`."""

import shutil
from pathlib import Path

CASES = Path(__file__).parent.parent / "cases"


def case(name):
    return CASES / f"{name}.jsonl"


def own_case(name, projects):
    """A case as a session in the client's own folder."""
    projects.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(case(name), projects))
