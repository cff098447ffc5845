"""An imaginary checkout of a repository, so that reads, searches and diffs agree with the edits."""

import difflib
import hashlib
import re
from fnmatch import fnmatch

from . import code
from .sections import load
from .tools import bash, refused
from .transcript import Call, Record


class Project:
    """A section of texts/NAME.txt is a file, or with a leading colon a text for the story."""

    def __init__(self, name: str, root: str) -> None:
        self.root = root
        sections = load(name)
        self.texts = {key[1:]: text.strip("\n") for key, text in sections.items() if key.startswith(":")}
        self.files = code.generate(root.rpartition("/")[2], self.texts["tables"])
        self.files |= {key: text for key, text in sections.items() if not key.startswith(":")}
        self.committed = dict(self.files)

    def read(self, path: str, offset: int = 1, limit: int = 0) -> Call:
        lines = self.files[path].split("\n")
        shown = lines[offset - 1 :][: limit or None]
        full = f"{self.root}/{path}"
        file = {"filePath": full, "numLines": len(shown), "startLine": offset, "totalLines": len(lines)}
        arguments = {"file_path": full, **({"offset": offset, "limit": limit} if limit else {})}
        numbered = "\n".join(f"{number}\t{line}" for number, line in enumerate(shown, offset))
        return Call("Read", arguments, numbered, {"type": "text", "file": {**file, "content": "\n".join(shown)}})

    def reads(self, *paths: str) -> list[Call]:
        return [self.read(path) for path in paths]

    def write(self, path: str, text: str = "") -> Call:
        """Create a file, by default from the story text named after it."""
        self.files[path] = text = text or self.texts[path] + "\n"
        full = f"{self.root}/{path}"
        details = {"type": "create", "filePath": full, "content": text, "structuredPatch": []}
        return Call("Write", {"file_path": full, "content": text}, f"File created successfully at: {full}", details)

    def edit(self, name: str, feedback: str = "") -> Call:
        """Apply the text `name`: a path, the old text, `=>`, the new text. With feedback, it is refused."""
        path, _, change = self.texts[name].partition("\n")
        old, new = change.split("\n=>\n")
        return self.replace(path, old, new, feedback)

    def replace(self, path: str, old: str, new: str, feedback: str = "") -> Call:
        if self.files[path].count(old) != 1:
            raise ValueError(f"{old!r} does not occur in {path} exactly once")
        full = f"{self.root}/{path}"
        arguments: Record = {"replace_all": False, "file_path": full, "old_string": old, "new_string": new}
        if feedback:
            return refused("Edit", arguments, feedback)
        self.files[path] = self.files[path].replace(old, new)
        details = {"filePath": full, "oldString": old, "newString": new, "userModified": False}
        return Call("Edit", arguments, f"The file {full} has been updated successfully.", details)

    def matching(self, pattern: str) -> list[str]:
        return sorted(path for path in self.files if fnmatch(path, pattern.replace("**/", "")))

    def glob(self, pattern: str) -> Call:
        paths = self.matching(pattern)
        return Call("Glob", {"pattern": pattern}, "\n".join(paths), {"filenames": paths, "numFiles": len(paths)})

    def grep(self, pattern: str, glob: str = "*.py", context: int = 0) -> Call:
        found = []
        for path in self.matching(glob):
            lines = self.files[path].splitlines()
            hits = {index for index, line in enumerate(lines) if re.search(pattern, line)}
            near = {index + step for index in hits for step in range(-context, context + 1)}
            for index in sorted(near & set(range(len(lines)))):
                mark = ":" if index in hits else "-"
                found.append(f"{path}{mark}{index + 1}{mark}{lines[index]}")
        arguments: Record = {"pattern": pattern, "glob": glob, "output_mode": "content", "-n": True}
        arguments |= {"-C": context} if context else {}
        details = {"mode": "content", "numLines": len(found)}
        return Call("Grep", arguments, "\n".join(found) or "No matches found", details)

    def diff(self) -> Call:
        return bash("git add -N . && git diff", "Show uncommitted changes", "\n".join(self._changes()))

    def commit(self, branch: str, subject: str) -> Call:
        changes = self._changes()
        files = sum(line.startswith("diff ") for line in changes)
        added, removed = (sum(line.startswith(sign) for line in changes) - files for sign in "+-")
        self.committed = dict(self.files)
        output = (
            f"[{branch} {hashlib.sha256(subject.encode()).hexdigest()[:7]}] {subject}\n"
            f" {files} files changed, {added} insertions(+), {removed} deletions(-)"
        )
        return bash(f'git add -A && git commit -m "{subject}"', "Commit the change", output)

    def _changes(self) -> list[str]:
        lines = []
        for path, text in sorted(self.files.items()):
            old = self.committed.get(path, "")
            if text != old and not path.endswith(".log"):
                lines.append(f"diff --git a/{path} b/{path}")
                sides = old.splitlines(), text.splitlines()
                lines += difflib.unified_diff(*sides, f"a/{path}", f"b/{path}", lineterm="")
        return lines
