"""An agent loop of one's own behind the `Agent` interface."""

from pathlib import Path

from ctxvet.agents.agent import Agent, Sample
from ctxvet.agents.model_access import ModelAccess
from ctxvet.errors import CtxvetError
from ctxvet.session.reference import SessionRef
from ctxvet.transcripts.transcript import Transcript


class MessageLists(Agent):
    """Files of messages. They have no store of their own, so none is discovered."""

    key = "messages"
    name = "message lists"

    def default_folder(self) -> Path:
        return Path.cwd()

    def recognise(self, sample: Sample, model: str) -> Transcript | None:
        from .lines import MessageLinesTranscript

        records = sample.records
        is_request_body = len(records) == 1 and isinstance(records[0].get("messages"), list)
        if is_request_body or (not records and sample.head.lstrip().startswith((b"[", b"{"))):
            return _document(sample.path, model)
        is_list = MessageLinesTranscript.recognises(records, sample.head)
        return MessageLinesTranscript(sample.path, model) if is_list else None

    def open(self, ref: SessionRef, model: str = "") -> Transcript:
        from .document import MessageDocumentTranscript
        from .lines import MessageLinesTranscript

        if ref.location.suffix == ".json":
            return MessageDocumentTranscript(ref.location, model)
        return MessageLinesTranscript(ref.location, model)

    def model_access(self) -> ModelAccess:

        return ModelAccess()

    def from_value(self, body: bytes, model: str) -> Transcript:
        """A request body or a message array, as JSON, that is in no file."""
        from .document import MessageDocumentTranscript, NotMessagesError

        transcript = MessageDocumentTranscript(Path("messages"), model, data=body)
        try:
            transcript.read()
        except NotMessagesError:
            raise CtxvetError("each message needs a `role` and a `content`") from None
        return transcript


def _document(path: Path, model: str) -> Transcript | None:
    from .document import MessageDocumentTranscript, NotMessagesError

    transcript = MessageDocumentTranscript(path, model)
    try:
        transcript.file.poll()
    except NotMessagesError:
        return None
    return transcript
