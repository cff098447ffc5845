"""Fetches the public transcripts that the corpus tests read. They belong to their authors: see each licence.

    python3 scripts/corpus/fetch.py FOLDER

Each manifest beside this file names a repository and a commit for every transcript, and an id that it holds.
"""

import argparse
import csv
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

Row = dict[str, str]


def git(clone: Path, *arguments: str) -> bytes:
    return subprocess.run(["git", "-C", clone, *arguments], stdout=subprocess.PIPE, check=False).stdout


def transcript(clone: Path, row: Row) -> bytes | None:
    """A repository may hold several states of one session, so the length decides among them."""
    names = git(clone, "grep", "-lzF", "-e", row["marker"], row["commit"]).split(b"\0")[:-1]
    contents = (git(clone, "show", name.decode()) for name in names)
    return min(contents, key=lambda content: abs(content.count(b"\n") - int(row["lines"])), default=None)


def fetch(manifest: Path, folder: Path, host: str) -> list[str]:
    """Returns the paths that could not be found."""
    wanted: dict[str, list[Row]] = defaultdict(list)
    with manifest.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if not (folder / row["path"]).exists():
                wanted[row["repo"]].append(row)
    missing = []
    for repository, rows in wanted.items():
        with tempfile.TemporaryDirectory() as clone:
            subprocess.run(["git", "clone", "--quiet", "--mirror", f"{host}/{repository}", clone], check=False)
            for row in rows:
                if (content := transcript(Path(clone), row)) is None:
                    missing.append(row["path"])
                    continue
                (folder / row["path"]).parent.mkdir(parents=True, exist_ok=True)
                (folder / row["path"]).write_bytes(content)
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(manifest, folder / "manifest.tsv")
    return missing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--host", default="https://github.com")
    options = parser.parse_args()
    manifests = sorted(Path(__file__).parent.glob("*.tsv"))
    missing = [path for manifest in manifests for path in fetch(manifest, options.folder / manifest.stem, options.host)]
    if missing:
        sys.exit("\n  ".join(["Not found:", *missing]))


if __name__ == "__main__":
    main()
