"""Codex's gate: hooks hold a compaction and stop it, and the daemon puts the approved context in its place."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxvet.agents.gate import Answer, Attendance, Change, Gate, Installation, Landing, Question, decode
from ctxvet.agents.gate_files import HOOK_TIMEOUT_SECONDS, MOVED, Json, SettingsFile, is_ours, our_hooks, with_hook
from ctxvet.errors import CtxvetError
from ctxvet.session.items import Author, Item, Kind
from ctxvet.session.reference import SessionRef
from ctxvet.store.shell import command_line
from ctxvet.transcripts.fields import at, count, table, tables
from ctxvet.transcripts.lines import decode_line

from . import discovery, records
from .chain import SEAM_ID, ChainFile, read_chain
from .copying import RunCopy
from .rollout import CodexTranscript
from .settings import read_config

_OLDEST = (0, 150)  # earlier versions lose a prompt whose compaction is stopped
_EVENTS = {"PreCompact": "pre_compact", "SessionStart": "session_start"}  # each with its name in Codex's config
_PERIODS = {300: "5h", 10_080: "week"}  # by their minutes
_HOLDING = "ctxvet is holding this compaction: run `ctxvet` in another terminal"
_ADDITION_TOKENS = 30_000  # by default, Codex cuts what a hook adds to 2,500
_ADDITION_CHARACTERS = 40_000  # within that limit in any script
_IN_PLACE = "ctxvet stops this turn to put the approved context in place."
_GO_ON = "Then tell it to go on. What you typed meanwhile is there."
_PAUSE_GOAL = "Your goal starts this thread again, so press Esc first. Set the goal again in the new thread."
_NO_OFFER = "Codex cannot be made to fold early; `model_auto_compact_token_limit` lowers its own trigger"
_CANNOT_GO_ON = "Codex cannot go on until it has compacted, so your next prompt is held again."


class _HookPayload(Struct):
    """What Codex sends to a hook."""

    hook_event_name: str = ""
    transcript_path: str | None = None
    trigger: str = ""
    source: str = ""
    agent_id: str | None = None  # of a subagent


class CodexGate(Gate):
    """`PreCompact` waits for the person. `SessionStart` adds their words and pins after Codex's own summary."""

    after_install = "Codex runs a hook only once you trust it. It asks when it next starts, or under /hooks."
    client = "codex"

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
        route = "holds a compaction; an approval lands in the same thread where the daemon runs it"
        config = read_config(self.agent.folder, project)
        groups = [*tables(settings, "hooks", "PreCompact"), *tables(config, "hooks", "PreCompact")]
        others = [hook.get("command") for group in groups for hook in tables(group, "hooks") if not is_ours(hook)]
        notes = (_NO_OFFER, *(f"another PreCompact hook can also stop a compaction: {one}" for one in others))
        problem = self._problem(file.path, settings, config)
        return Installation(str(file.path), hook=True, problems=(problem,) if problem else (), notes=notes, route=route)

    def parse(self, verb: str, sent: bytes) -> Question:
        given = decode(sent, _HookPayload)
        if given.agent_id or not given.transcript_path or given.hook_event_name not in _EVENTS:
            return Question(event="ignored")
        file = self._open(Path(given.transcript_path))
        if file and file.chain.thread.started_by_program:
            return Question(event="ignored")
        question = Question(
            event="notes" if given.source == "compact" else "start",
            session=given.transcript_path,
            trigger="auto" if given.trigger == "auto" else "manual",
            attendance=_attendance(file) if file else Attendance.HEADLESS,
            can_ask=False,
            can_summarize=False,
            can_substitute=False,
            can_defer=False,
            reports=False,
            max_addition=_ADDITION_CHARACTERS,
        )
        if given.hook_event_name == "SessionStart":
            has_landed = file and file.own_start in file.chain.seams and file.last("token_count")[0] < file.own_start
            return replace(question, event="landed") if has_landed else question
        if file and "_" in file.path.name and not file.last("turn_context")[1]:
            return Question(event="ignored", text=_IN_PLACE)  # the empty turn that `daemon.py` starts
        from . import daemon

        in_place = file is not None and daemon.can_substitute(self.agent.folder, discovery.thread_id(file.path))
        return replace(question, event="compact", can_substitute=in_place)

    def reply(self, verb: str, question: Question, answer: Answer) -> object:
        if question.text == _IN_PLACE:
            return {"continue": False, "stopReason": "ctxvet is almost done."}
        if answer.action in ("replace", "switch", "skip"):
            return {"continue": False, "stopReason": "\n".join(self._stop(question, answer))}
        output: Json = {}
        if question.event != "compact" and (notice := answer.notice or answer.text):
            output["systemMessage"] = " · ".join([notice, *self._plan_use(Path(question.session))])
        if question.event != "compact" and answer.addition:
            output["hookSpecificOutput"] = {"hookEventName": "SessionStart", "additionalContext": answer.addition}
        return output or None

    def translate(self, question: Question, change: Change) -> list[Json]:
        """Returns the items to inject. Codex adds its own prefix and standing context to an empty thread."""
        source = CodexTranscript(Path(question.session), "", self.agent.folder)
        source.read()
        parts = [part for part in change.after if part.item.kind is not Kind.PREFIX and not part.item.standing]
        lines = RunCopy(source, parts, is_first=True).lines()
        items = [line["payload"] for line in lines if line["type"] == "response_item"]
        prompts = [item for item in items if item.get("role") == "user"]
        if not prompts:
            raise CtxvetError("a running Codex cannot take a context without a prompt; approve a fold or a checkpoint")
        prompts[0]["id"] = SEAM_ID + discovery.segment_id(source.path)
        return items

    def landing(self, session: SessionRef, position: int, native: bool = False) -> Landing | None:
        """Codex stores the reply that holds its summary first, and that is no part of the old context."""
        if not (file := self._open(session.location)):
            return None
        for start, end, kind in _kinds_from(file, position):
            if start in file.chain.seams:
                return Landing(start, start if native else _handed_over(file, start).stop)
            if kind == "compacted":
                return Landing(position, end if native else position)
            if kind == "task_complete" or (native and kind == "turn_aborted"):
                return Landing(position, position)
        return None

    def repeats(self, session: SessionRef, position: int) -> Callable[[Item], bool]:
        file = self._open(session.location)
        copies = [_handed_over(file, seam) for seam in file.chain.seams if seam >= position] if file else []
        return lambda item: item.author is Author.CTXVET or any(item.position in span for span in copies)

    def _stop(self, question: Question, answer: Answer) -> Iterator[str]:
        """Stopping a compaction also ends its turn. This sees to what follows, and yields the lines that say so."""
        from . import daemon

        home, rollout, is_working = self.agent.folder, Path(question.session), question.trigger == "auto"
        if answer.action == "replace":
            daemon.finish_later(home, rollout, items=answer.context, goes_on=is_working)
            yield _IN_PLACE
            return
        yield answer.text
        if answer.action == "switch":
            for new in islice(discovery.rollouts_named(answer.text.split()[-1], rollout, home), 1):
                daemon.finish_later(home, rollout, new=str(new))
            file = self._open(rollout)
            if file and (goal := file.open_goal()) and goal.status == "active":
                yield _PAUSE_GOAL
        if is_working:
            yield _GO_ON if answer.action == "switch" else _CANNOT_GO_ON

    def _plan_use(self, rollout: Path) -> Iterator[str]:
        """Yields how much of each period a subscription has used. Which of the two is the weekly one varies."""
        file = self._open(rollout)
        if file and (event := file.last("token_count")[1]):
            for period in table(event.rate_limits).values():
                if name := _PERIODS.get(count(period, "window_minutes")):
                    yield f"{name} {count(period, 'used_percent')}%"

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

    def _problem(self, path: Path, settings: Json, config: Json) -> str:
        if () < self.version < _OLDEST:
            return "this Codex is too old for the gate, which needs {}.{} or later".format(*_OLDEST)
        if any(our_hooks(settings, event) != [hook] for event, hook in self._hooks().items()):
            return MOVED
        if at(config, "features", "hooks") is False:
            return "`features.hooks` is off in Codex's config.toml, so Codex compacts without asking"
        for event, hook in self._hooks().items():
            group = next(number for number, group in enumerate(settings["hooks"][event]) if hook in group["hooks"])
            place = settings["hooks"][event][group]["hooks"].index(hook)
            given = table(config, "hooks", "state", f"{path}:{_EVENTS[event]}:{group}:{place}")
            if not given.get("trusted_hash") or given.get("enabled") is False:
                return f"Codex skips the {event} hook until you trust and enable it: type /hooks in Codex"
        return ""

    def _open(self, path: Path) -> ChainFile | None:
        """Returns None where Codex keeps no record of the session."""
        if not path.is_file():
            return None
        file = ChainFile(path, read_chain(path, self.agent.folder))
        file.poll()
        return file


def _attendance(file: ChainFile) -> Attendance:
    """Tells whether Codex itself would wait for the person now."""
    start, turn = file.last("task_started")[1], file.last("turn_context")[1]
    trigger = start and at(start.turn_attribution, "turn_trigger")
    if trigger == "exec" or (trigger in (None, "goal") and file.chain.thread.source == "exec"):
        return Attendance.HEADLESS
    asks = turn and turn.approval_policy != "never" and turn.approvals_reviewer in (None, "user")
    return Attendance.ASKS if asks else Attendance.AUTO


def _handed_over(file: ChainFile, seam: int) -> range:
    """Returns where the approved items lie, which is between an empty turn and the first real one."""
    turns = (start for start, _, kind in _kinds_from(file, seam) if kind == "task_started")
    return range(seam, next(islice(turns, 1, None), file.end))


def _kinds_from(file: ChainFile, start: int) -> Iterator[tuple[int, int, str]]:
    """Yields the start, the end and the kind of each record."""
    for offset, line in file.forward(start, file.end):
        for _, _, record in decode_line(records.decode, offset, line)[0]:
            yield offset, offset + len(line), record.kind
