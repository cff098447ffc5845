"""Content that left a context, stored under its hash so that the agent or a person can read it back."""

import binascii
import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from msgspec import Struct

from ctxvet.errors import CtxvetError
from ctxvet.session.items import Body, Media

from .files import write_whole
from .removed import RemovedSecrets

_NAME_LENGTH = 20  # each placeholder pays for this in tokens; events keep the whole hash
_SUFFIXES = {f"image/{kind}": f".{kind}" for kind in ("png", "jpeg", "gif", "webp")} | {"application/pdf": ".pdf"}


class Artifact(Struct, frozen=True):
    """One archived file."""

    type: str
    path: str
    sha256: str


class Archive:
    """The folder of archived files, which all sessions share."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, kind: str, content: bytes, suffix: str = ".txt") -> Artifact:
        artifact = Artifact(kind, self.path_for(content, suffix), hashlib.sha256(content).hexdigest())
        if self.read(artifact) is None:
            write_whole(Path(artifact.path), [self._blanked(Path(artifact.path), content)])
        return artifact

    def blank_removed(self) -> None:
        """Overwrites removed secrets in what is here. Each file keeps its name, since placeholders point at it."""
        for path in self.folder.glob("*.txt"):
            content = self._intact(path, path.stem)
            if content and (blanked := self._blanked(path, content)) != content:
                write_whole(path, [blanked])

    def path_for(self, content: bytes, suffix: str = ".txt") -> str:
        """Returns where `put` would store it."""
        return str(self.folder / f"{hashlib.sha256(content).hexdigest()[:_NAME_LENGTH]}{suffix}")

    def read(self, artifact: Artifact) -> bytes | None:
        """Returns None where it is missing or altered. The data folder may have been moved since."""
        return self._intact(self.path_of(artifact), artifact.sha256)

    def path_of(self, artifact: Artifact) -> Path:
        return self.folder / PureWindowsPath(artifact.path).name  # this takes either system's separator

    def put_body(self, kind: str, body: Body, whole_output: str | None = None) -> list[Artifact]:
        """The last artifact is the one to point at: a lone picture, or a text that names the others.

        `whole_output` is what the body is only a preview of.
        """
        attached = self.put_media(body.media)
        if len(attached) == 1 and not body.text:
            return attached
        if whole_output is not None:
            attached.append(self.put("whole_output", whole_output.encode()))
        text = "\n".join([body.text, *(f"[attached: {artifact.path}]" for artifact in attached)])
        return [*attached, self.put(kind, text.encode())]

    def put_media(self, media: Iterable[Media]) -> list[Artifact]:
        return [self._put_media(one.media_type, one.base64) for one in media]

    def _put_media(self, media_type: str, base64: str) -> Artifact:
        try:
            return self.put("image", binascii.a2b_base64(base64, strict_mode=True), _SUFFIXES.get(media_type, ".bin"))
        except ValueError:
            return self.put("image", base64.encode())

    def find(self, reference: str) -> Path:
        """Finds a file by its hash, a prefix of that, or the path in a placeholder."""
        digest = Path(reference).stem.removeprefix("sha256:")
        found = sorted(self.folder.glob(f"{digest[:_NAME_LENGTH]}*")) if re.fullmatch("[0-9a-f]{4,64}", digest) else []
        if len(found) != 1:
            raise CtxvetError(f"{reference}: {'matches several archived files' if found else 'not in the archive'}")
        if self._intact(found[0], found[0].stem) is None:
            raise CtxvetError(f"{found[0]} was changed after it was archived")
        return found[0]

    def blanked_hash_file(self, path: Path) -> Path:
        """Returns where the new hash is noted of a file in which a secret was overwritten."""
        return self.folder / "blanked" / path.name

    def _blanked(self, path: Path, content: bytes) -> bytes:
        blanked = RemovedSecrets(self.folder.parent).blank_bytes(content)
        if blanked != content:
            write_whole(self.blanked_hash_file(path), [hashlib.sha256(blanked).hexdigest().encode()])
        return blanked

    def _intact(self, path: Path, sha256: str) -> bytes | None:
        with suppress(FileNotFoundError):
            content = path.read_bytes()
            found = hashlib.sha256(content).hexdigest()
            if found.startswith(sha256) or found == self.blanked_hash_file(path).read_text("ascii", "replace"):
                return content
        return None
