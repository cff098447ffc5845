"""The pane that a review opens on: what a person must decide or know, and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ctxvet.checkpoint.agenda import Agenda, RuleChoice, RuleStatus
from ctxvet.checkpoint.checks import Check
from ctxvet.checkpoint.evidence import Excerpt
from ctxvet.checkpoint.restore import Restored
from ctxvet.screens.panes import Block, Outline
from ctxvet.text import one_line, plural, short
from ctxvet.widgets.lines import Line, Span

from .state import Checked

_SHOWN = 5  # rows of one kind; the rest are under a handle
_MOST_CHARACTERS = 600


@dataclass(frozen=True)
class Hidden:
    """Rows that are shown only when asked for."""

    name: str


@dataclass(frozen=True)
class InDraft:
    """Words to find in the draft."""

    words: str
    is_claim: bool = False


Decision = RuleChoice | Check | Restored
Target = Decision | Excerpt | Hidden | InDraft


@dataclass(frozen=True)
class AgendaRow:
    """It stays the same row, under the cursor, when a decision changes its target."""

    key: tuple[str, str]
    target: Target = field(compare=False)


Blocks = list[Block[AgendaRow]]


class DecisionsPane(Outline[AgendaRow]):
    """Shows a checked draft's agenda. It opens its own hidden rows, and asks the screen to open anything else."""

    def __init__(self) -> None:
        super().__init__(title="Decisions", empty="Drafting…")
        self._checked: Checked | None = None
        self._opened: set[str] = set()

    def show_checked(self, checked: Checked) -> None:
        if checked is self._checked:
            return
        is_first, self._checked = self._checked is None, checked
        blocks = self._blocks(checked)
        urgent = (block.subject for block in blocks if block.subject and _needs_attention(block.subject.target))
        self.set_title(verdict(checked.agenda))
        self.show_blocks(blocks, next(urgent, None) if is_first else None)

    @property
    def current(self) -> Target | None:
        """What the cursor is on."""
        return self.subject.target if self.subject else None

    @property
    def words(self) -> str:
        """The words under the cursor, as they stand in the draft."""
        match self.current:
            case InDraft(words=words) | RuleChoice(text=words):
                return words
        return ""

    def action_choose(self) -> None:
        target = self.current
        if isinstance(target, Hidden) and self._checked:
            self._opened ^= {target.name}
            self.show_blocks(self._blocks(self._checked))
        elif target:
            self.post_message(self.Opened(target))

    def _blocks(self, checked: Checked) -> Blocks:
        """Lays the agenda out with the gravest first. A section with nothing to say is left out."""
        agenda = checked.agenda
        claims = [_row(f"? {one.topic:<7}", "violet", one.text, InDraft(one.text, True)) for one in agenda.unsupported]
        sections = [
            ("Missing", "danger", self._missing(checked)),
            ("No source in the conversation", "violet", self._some("claims", claims)),
            ("Goal", "accent", self._entries("goal", agenda.goal)),
            ("Next", "accent", self._entries("next", agenda.next_steps)),
            ("Rules to keep from now on", "accent", self._rules(checked)),
            ("In the background", "accent", self._entries("running", agenda.running)),
            ("Not carried to the new session", "warn", list(map(_warning, checked.not_carried))),
            ("Sent again", "accent", self._restored(checked)),
        ]
        blocks: Blocks = []
        for heading, tone, rows in sections:
            if rows and blocks and self.screen.has_class("tall"):
                blocks.append(Block([]))
            if rows:
                blocks += [Block([(heading, f"bold {tone}")]), *rows]
        return blocks

    def _missing(self, checked: Checked) -> Blocks:
        agenda = checked.agenda
        lacking = [_row(f"✗ {check.topic:<7}", "bold danger", check.text, check) for check in agenda.missing]
        cut = [_row("… cut    ", "warn", found.text, found) for found in agenda.left_out]
        blocks = self._some("missing", lacking, max(len(checked.review.missing_rules), _SHOWN))
        blocks += [Block([(heading, "")], [("✗ section ", "warn")]) for heading in agenda.uncovered]
        blocks += self._hidden("cut", f"{plural(len(cut), 'message')} of yours not there whole", cut, "warn")
        if tools := ", ".join(agenda.unread_tools):
            blocks.append(_warning(f"Files, tests and to-dos are not checked, as these tools are unknown: {tools}"))
        return blocks

    def _entries(self, name: str, entries: Sequence[str]) -> Blocks:
        blocks: Blocks = []
        for entry in entries:
            opening = entry.partition("\n")[0].removeprefix("- ")
            blocks.append(Block(_with_code(entry), [("• ", "muted")], AgendaRow((name, entry), InDraft(opening)), 2))
        return self._some(name, blocks)

    def _rules(self, checked: Checked) -> Blocks:
        blocks: dict[RuleStatus, Blocks] = {status: [] for status in RuleStatus}
        missing = set(checked.review.missing_rules)
        for rule in checked.agenda.rules:
            note = "a rule?" if rule.status is RuleStatus.DOUBTFUL else ""
            if rule.text not in missing:
                blocks[rule.status].append(_choice(("rule", rule.text), rule, rule.kept, (note, "warn")))
        carried = blocks[RuleStatus.CARRIED]
        return [
            *blocks[RuleStatus.NEW],
            *self._some("doubtful", blocks[RuleStatus.DOUBTFUL]),
            *self._hidden("carried", f"{plural(len(carried), 'rule')} that an earlier review kept", carried),
        ]

    def _restored(self, checked: Checked) -> Blocks:
        chosen = [one for one in checked.restorable if one.name in checked.review.draft.header.restore]
        blocks = []
        for one in checked.restorable:
            name = checked.drafter.evidence.relative(one.name)
            blocks.append(_choice(("restore", name), one, one in chosen, (f"~{short(one.tokens)}", "muted")))
        size = short(sum(one.tokens for one in chosen))
        return self._hidden("files", f"{len(chosen)} of {len(blocks)} recent files and skills, ~{size} tokens", blocks)

    def _some(self, name: str, blocks: Blocks, shown: int = _SHOWN) -> Blocks:
        """A handle never hides a single row."""
        if len(blocks) <= shown + 1:
            return blocks
        return blocks[:shown] + self._hidden(name, f"{len(blocks) - shown:,} more", blocks[shown:])

    def _hidden(self, name: str, text: str, blocks: Blocks, tone: str = "muted") -> Blocks:
        if not blocks:
            return []
        is_open = name in self._opened
        handle = Block([(text, tone)], [("▾ " if is_open else "▸ ", tone)], AgendaRow(("hidden", name), Hidden(name)))
        return [handle, *blocks] if is_open else [handle]


def verdict(agenda: Agenda) -> str:
    counts = {
        "missing": len(agenda.missing) + len(agenda.uncovered),
        "with no source": len(agenda.unsupported),
        "not checked": len(agenda.unread_tools),
        "left out": len(agenda.left_out),
    }
    parts = [f"{count:,} {what}" for what, count in counts.items() if count] or ["nothing missing"]
    if undecided := sum(rule.status is not RuleStatus.CARRIED for rule in agenda.rules):
        parts.append(f"{plural(undecided, 'rule')} to decide")
    return " · ".join(parts).capitalize()


def _needs_attention(target: Target) -> bool:
    return isinstance(target, Decision) or (isinstance(target, InDraft) and target.is_claim)


def _row(sign: str, tone: str, text: str, target: Target) -> Block[AgendaRow]:
    key = sign.strip("✗ "), text
    return Block([(one_line(text, _MOST_CHARACTERS), "")], [(sign, tone)], AgendaRow(key, target), 2)


def _choice(key: tuple[str, str], target: Decision, kept: bool, note: Span) -> Block[AgendaRow]:
    sign, tone = (("■ keep  ", "bold ok"), "") if kept else (("□ drop  ", "muted"), "muted")
    return Block([(one_line(key[1], _MOST_CHARACTERS) + "  ", tone), note], [sign], AgendaRow(key, target))


def _warning(text: str) -> Block[AgendaRow]:
    return Block([(one_line(text, _MOST_CHARACTERS), "warn")], [("! ", "bold warn")])


def _with_code(entry: str) -> Line:
    """Returns an entry on one line, without its bullets and fences, and with its code spans coloured."""
    lines = (line.strip().removeprefix("- ") for line in entry.splitlines()[:40] if not line.startswith("```"))
    parts = one_line(" ".join(lines), _MOST_CHARACTERS).split("`")
    return [(part, "sand" if number % 2 else "") for number, part in enumerate(parts)]
