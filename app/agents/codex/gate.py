"""Codex's gate: hooks that can hold a compaction and stop it, but cannot put another context in its place."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from ctxvet.agents.gate import Answer, Attendance, Gate, Installation, Landing, Question, decode
from ctxvet.agents.gate_files import HOOK_TIMEOUT_SECONDS, MOVED, Json, SettingsFile, our_hooks, with_hook
from ctxvet.session.items import Author, Item
from ctxvet.session.reference import SessionRef
from ctxvet.store.shell import command_line

from . import config, state
from .chain import ChainFile, read_chain

_EVENTS = {"PreCompact": "pre_compact", "SessionStart": "session_start"}  # each with its name in Codex's config
_HOLDING = "ctxvet is holding this compaction: run `ctxvet` in another terminal"
_ADDITION_TOKENS = 30_000  # by default, Codex cuts what a hook adds to 2,500
_ADDITION_CHARACTERS = 40_000  # within that limit in any script
_SEND_AGAIN = "Your last prompt has not run. Send it again there; press the up arrow until it shows."
_GO_ON = "Then tell it to go on."
_CANNOT_GO_ON = "Codex cannot go on until it has compacted, so your next prompt is held again."


class _HookInput(Struct):
    """What Codex sends to a hook."""

    hook_event_name: str = ""
    transcript_path: str | None = None
    trigger: str = ""
    source: str = ""
    agent_id: str | None = None  # of a subagent


class CodexGate(Gate):
    """`PreCompact` waits for the person. `SessionStart` adds their words and pins after Codex's own summary."""

    after_install = "Codex runs a hook only once you trust it. It asks when it next starts, or under /hooks."

    def install(self, hook_only: bool = False) -> list[str]:
        settings = self._settings()
        if not settings.install(self._with_hooks):
            return []
        return [f"a PreCompact and a SessionStart hook in {settings.path}"]

    def uninstall(self) -> bool:
        return self._settings().uninstall()

    def installation(self, project: Path) -> Installation:
        file = self._settings()
        settings = file.read()
        if not any(our_hooks(settings, event) for event in _EVENTS):
            return Installation(str(file.path))
        return Installation(str(file.path), hook=True, problems=tuple(self._problems(file.path, settings, project)))

    def parse(self, verb: str, sent: bytes) -> Question:
        given = decode(sent, _HookInput)
        if given.agent_id or not given.transcript_path or given.hook_event_name not in _EVENTS:
            return Question(event="ignored")
        file = self._open(Path(given.transcript_path))
        if file and file.chain.thread.started_by_program:
            return Question(event="ignored")
        after_summary = given.source == "compact"
        return Question(
            event="compact" if given.hook_event_name == "PreCompact" else "notes" if after_summary else "start",
            session=given.transcript_path,
            trigger="auto" if given.trigger == "auto" else "manual",
            attendance=state.attendance(file) if file else Attendance.HEADLESS,
            can_ask=False,
            can_summarize=False,
            can_substitute=False,
            can_defer=False,
            max_addition=_ADDITION_CHARACTERS,
        )

    def reply(self, verb: str, question: Question, answer: Answer) -> object:
        if answer.action in ("switch", "skip"):
            reason = (answer.text, self._next_step(question, answer))
            return {"continue": False, "stopReason": "\n".join(filter(None, reason))}
        if question.event == "compact":
            return None
        output: Json = {}
        if notice := answer.notice or answer.text:
            output["systemMessage"] = notice
        if answer.addition:
            output["hookSpecificOutput"] = {"hookEventName": "SessionStart", "additionalContext": answer.addition}
        return output or None

    def landing(self, session: SessionRef, position: int, native: bool = False) -> Landing | None:
        file = self._open(session.location)
        return state.landing(file, position) if file else None

    def repeats(self, session: SessionRef, position: int) -> Callable[[Item], bool]:
        return lambda item: item.author is Author.CTXVET

    def _next_step(self, question: Question, answer: Answer) -> str:
        """Stopping a compaction also ends the turn that it interrupted."""
        if question.trigger != "auto":
            return ""
        if answer.action == "skip":
            return _CANNOT_GO_ON
        file = self._open(Path(question.session))
        return _GO_ON if file and state.turn_has_items(file) else _SEND_AGAIN

    def _settings(self) -> SettingsFile:
        return SettingsFile(self.agent.folder / "hooks.json", self.data)

    def _hooks(self) -> dict[str, Json]:
        hook = {"type": "command", "command": command_line(self.command("hook"))}
        return {
            "PreCompact": hook | {"timeout": HOOK_TIMEOUT_SECONDS, "statusMessage": _HOLDING},
            "SessionStart": hook | {"additionalContextLimit": _ADDITION_TOKENS},
        }

    def _with_hooks(self, settings: Json) -> Json:
        hooks = self._hooks()
        settings = with_hook(settings, "PreCompact", hooks["PreCompact"])
        return with_hook(settings, "SessionStart", hooks["SessionStart"], matcher="compact|resume")

    def _problems(self, path: Path, settings: Json, project: Path) -> list[str]:
        if any(our_hooks(settings, event) != [hook] for event, hook in self._hooks().items()):
            return [MOVED]
        own = config.read_config(self.agent.folder, project)
        if config.table(own, "features").get("hooks") is False:
            return ["`features.hooks` is off in Codex's config.toml, so Codex compacts without asking"]
        consent = config.table(config.table(own, "hooks"), "state")
        for event, hook in self._hooks().items():
            group = next(number for number, group in enumerate(settings["hooks"][event]) if hook in group["hooks"])
            place = settings["hooks"][event][group]["hooks"].index(hook)
            given = config.table(consent, f"{path}:{_EVENTS[event]}:{group}:{place}")
            if not given.get("trusted_hash") or given.get("enabled") is False:
                return [f"Codex skips the {event} hook until you trust and enable it: type /hooks in Codex"]
        return []

    def _open(self, path: Path) -> ChainFile | None:
        """None where Codex keeps no record of the session."""
        if not path.is_file():
            return None
        file = ChainFile(path, read_chain(path, self.agent.folder))
        file.poll()
        return file
