"""Claude Code behind the `Gate` interface."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import asdict, replace

from ctxvet.agents.gate import Answer, Change, Gate, Installation, Landing, Question, Reading
from ctxvet.errors import CtxvetError
from ctxvet.session.items import Item
from ctxvet.session.reference import SessionRef

from . import protocol
from .kept import unlisted
from .protocol import NewMessage

if TYPE_CHECKING:
    from ctxvet.ledger.entries import Entry

    from .install import Installer


class ClaudeCodeGate(Gate):
    """A plugin that asks in the client and replaces its context, and hooks for a client that runs no plugin."""

    client = "claude"
    probe = ("-p", "--no-session-persistence", "--strict-mcp-config", "/clear")
    probe_env = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}  # noqa: RUF012

    def install(self, hook_only: bool = False) -> list[str]:
        return self._installer().install(hook_only)

    def uninstall(self) -> bool:
        return self._installer().uninstall()

    def installation(self, project: Path) -> Installation:
        return self._installer().installation(project)

    def upgrade(self) -> None:
        self._installer().upgrade()

    def plugin_folder(self) -> Path:
        plugin = self._installer().for_one_run
        plugin.install()
        return plugin.folder

    def parse(self, verb: str, sent: bytes) -> Question:
        return protocol.hook_question(sent) if verb == "hook" else protocol.plugin_question(sent)

    def reply(self, verb: str, question: Question, answer: Answer) -> object:
        if verb == "hook":
            return None if question.event == "outdated" else _hook_output(answer)
        if answer.action == "replace":
            from .obstacles import Obstacles

            return asdict(answer) | {"their_hooks": Obstacles(self.agent.folder, Path.cwd(), ()).has_other_hooks()}
        added = [NewMessage("user", unlisted(answer.addition))] if answer.addition else []
        return replace(answer, context=added) if answer.action == "native" else answer

    def live_entries(self, question: Question, read: "Callable[[], Sequence[Entry]]") -> "Sequence[Entry]":
        from .landing import live_entries

        return live_entries(Path(question.session), [row.handle for row in protocol.rows_of(question)], read)

    def translate(self, question: Question, change: Change) -> list[int | NewMessage]:
        from .messages import client_messages

        if not (rows := protocol.rows_of(question)):
            raise CtxvetError("the client did not say which messages it holds")
        return client_messages(rows, change, in_turn=question.trigger == "auto")

    def landing(self, session: SessionRef, position: int, native: bool = False) -> Landing | None:
        from .landing import landing_after

        return landing_after(session.location, position, native)

    def repeats(self, session: SessionRef, position: int) -> Callable[[Item], bool]:
        from .landing import handed_over_since
        from .messages import record_of

        records = handed_over_since(session.location, position)
        return lambda item: record_of(item) in records

    def reading(self, sent: bytes) -> Reading:
        return protocol.status_reading(self.agent.key, sent)

    def _installer(self) -> "Installer":
        from .install import Installer

        return Installer(self)


def _hook_output(answer: Answer) -> dict[str, object] | None:
    if answer.action in ("skip", "switch"):
        return {"decision": "block", "reason": answer.text}
    if answer.action != "say" or not (answer.addition or answer.notice):
        return None
    output: dict[str, object] = {"systemMessage": f"ctxvet: {answer.notice}"} if answer.notice else {}
    return output | {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": answer.addition}}
