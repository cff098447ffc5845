"""Content that left a context, stored under its hash so that the agent or a person can read it back."""

import binascii
import hashlib
import re
from pathlib import Path, PureWindowsPath

from msgspec import Struct

from ctxvet.errors import CtxvetError
from ctxvet.session.items import Body

from .files import write_whole

_NAME_LENGTH = 20  # each placeholder pays for this in tokens; events keep the whole hash
_SUFFIXES = {f"image/{kind}": f".{kind}" for kind in ("png", "jpeg", "gif", "webp")} | {"application/pdf": ".pdf"}


class Artifact(Struct, frozen=True):
    """One archived file."""

    type: str
    path: str
    sha256: str

    def is_intact(self) -> bool:
        path = Path(self.path)
        return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256


class Archive:
    """The folder of archived files, which all sessions share."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, kind: str, content: bytes, suffix: str = ".txt") -> Artifact:
        artifact = Artifact(kind, self.path_for(content, suffix), hashlib.sha256(content).hexdigest())
        if self.read(artifact) is None:
            write_whole(Path(artifact.path), [content])
        return artifact

    def path_for(self, content: bytes, suffix: str = ".txt") -> str:
        """Where `put` would store it."""
        return str(self.folder / f"{hashlib.sha256(content).hexdigest()[:_NAME_LENGTH]}{suffix}")

    def read(self, artifact: Artifact) -> bytes | None:
        """None where it is missing or altered. It is looked for here, for the data folder may have been moved."""
        path = self.path_of(artifact)
        content = path.read_bytes() if path.is_file() else None
        return content if content is not None and hashlib.sha256(content).hexdigest() == artifact.sha256 else None

    def path_of(self, artifact: Artifact) -> Path:
        return self.folder / PureWindowsPath(artifact.path).name  # this takes either system's separator

    def put_body(self, kind: str, body: Body, whole_output: str | None = None) -> list[Artifact]:
        """The last artifact is the one to point at: a lone picture, or a text that names the others.

        `whole_output` is what the body is only a preview of.
        """
        attached = [self._put_media(media.media_type, media.base64) for media in body.media]
        if len(attached) == 1 and not body.text:
            return attached
        if whole_output is not None:
            attached.append(self.put("whole_output", whole_output.encode()))
        text = "\n".join([body.text, *(f"[attached: {artifact.path}]" for artifact in attached)])
        return [*attached, self.put(kind, text.encode())]

    def _put_media(self, media_type: str, base64: str) -> Artifact:
        try:
            return self.put("image", binascii.a2b_base64(base64, strict_mode=True), _SUFFIXES.get(media_type, ".bin"))
        except ValueError:
            return self.put("image", base64.encode())

    def find(self, reference: str) -> Path:
        """By hash, a prefix of it, or the path in a placeholder."""
        digest = Path(reference).stem.removeprefix("sha256:")
        found = sorted(self.folder.glob(f"{digest[:_NAME_LENGTH]}*")) if re.fullmatch("[0-9a-f]{4,64}", digest) else []
        if len(found) != 1:
            raise CtxvetError(f"{reference}: {'matches several archived files' if found else 'not in the archive'}")
        if not hashlib.sha256(found[0].read_bytes()).hexdigest().startswith(found[0].stem):
            raise CtxvetError(f"{found[0]} was changed after it was archived")
        return found[0]
