"""Sets up `.venv` if need be, then runs the tests or ctxvet. Needs nothing but Python 3.11 or later.

python3 scripts/dev.py test [PYTEST ARGUMENTS]
python3 scripts/dev.py lint
python3 scripts/dev.py demo    (or any other ctxvet command)
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PACKAGE_FOLDERS = ("app", "widgets", "styles", "sample_sessions")
PYTEST = ("-m", "pytest", "-n", "auto", "--dist", "worksteal")
CHECKS = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])


def install(extra: str) -> None:
    """A strict editable install links each file, so it is made again whenever the list of files changes."""
    files = sorted(str(p) for name in PACKAGE_FOLDERS for p in (ROOT / name).rglob("*") if "__pycache__" not in p.parts)
    state = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + "\n".join(files).encode()).hexdigest()
    stamp = VENV / f"installed-{extra or 'product'}"
    if stamp.exists() and stamp.read_text() == state and (ROOT / "build").exists():
        return
    print("Setting up .venv …", file=sys.stderr)
    if not (created := VENV / "created").exists():  # one that was interrupted is made afresh
        venv.create(VENV, clear=True, with_pip=True, symlinks=os.name != "nt")
        created.touch()
    target = f"{ROOT}[{extra}]" if extra else str(ROOT)
    pip = [PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*pip, "--editable", target, "--config-settings", "editable_mode=strict"]):
        sys.exit("The set-up failed; pip's message is above.")
    stamp.write_text(state)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 (this script is what an older Python would run)
        sys.exit("ctxvet needs Python 3.11 or later.")
    command = arguments[0] if arguments else ""
    install(command if command in ("test", "lint") else "")
    if command == "test":
        return subprocess.call([PROGRAMS / "python", *PYTEST, *arguments[1:]], cwd=ROOT)
    if command == "lint":
        return max(subprocess.call([PROGRAMS / name, *rest], cwd=ROOT) for name, *rest in CHECKS)
    return subprocess.call([PROGRAMS / "ctxvet", *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
