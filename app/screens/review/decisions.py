"""The pane that a review opens on: what a person must decide or know, and nothing else."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ctxvet.checkpoint.agenda import Agenda, RuleChoice, RuleStatus, is_verbatim
from ctxvet.checkpoint.checks import Check, Kept
from ctxvet.checkpoint.evidence import Finding
from ctxvet.checkpoint.openings import STEPS
from ctxvet.checkpoint.restore import Restored
from ctxvet.screens.panes import Block, Outline
from ctxvet.session import marks
from ctxvet.text import one_line, plural, short
from ctxvet.widgets.lines import Line, Span

from .state import Checked

_CLAIM = "claim"
_SHOWN_UNFOLDED = 3
_MOST_CHARACTERS = 600


@dataclass(frozen=True)
class Fold:
    """Rows that are hidden until asked for."""

    name: str


@dataclass(frozen=True)
class InDraft:
    """Words to find in the draft; with none, the draft as a whole."""

    words: str


@dataclass(frozen=True)
class Passage:
    """A text that is not in the draft."""

    title: str
    text: str


Choice = RuleChoice | Check | Restored
Subject = Choice | Finding | Fold | InDraft | Passage


@dataclass(frozen=True)
class Row:
    """It stays the same row, under the cursor, when a decision changes its subject."""

    key: tuple[str, str]
    subject: Subject = field(compare=False)


Blocks = list[Block[Row]]


class DecisionsPane(Outline[Row]):
    """Shows a checked draft's agenda. It opens its own folds, and asks the screen to open anything else."""

    def __init__(self) -> None:
        super().__init__(title="Decisions", empty="Drafting…")
        self._checked: Checked | None = None
        self._unfolded: set[str] = set()

    def show_checked(self, checked: Checked) -> None:
        if checked is self._checked:
            return
        is_first, self._checked = self._checked is None, checked
        blocks = self._blocks(checked)
        rows = (block.subject for block in blocks if block.subject)
        first_choice = next((row for row in rows if isinstance(row.subject, Choice) or row.key[0] == _CLAIM), None)
        self.set_title(verdict(checked.agenda))
        self.show_blocks(blocks, first_choice if is_first else None)

    def _blocks(self, checked: Checked) -> Blocks:
        return AgendaLayout(checked, self._unfolded).blocks(spaced=self.screen.has_class("tall"))

    @property
    def current(self) -> Subject | None:
        """What the cursor is on."""
        return self.subject.subject if self.subject else None

    @property
    def words(self) -> str:
        """Those under the cursor, as they stand in the draft."""
        match self.current:
            case InDraft(words=words) | RuleChoice(text=words):
                return words
        return ""

    def action_choose(self) -> None:
        subject = self.current
        if isinstance(subject, Fold) and self._checked:
            self._unfolded ^= {subject.name}
            self.show_blocks(self._blocks(self._checked))
        elif subject:
            self.post_message(self.Opened(subject))


def verdict(agenda: Agenda) -> str:
    statuses = [rule.status for rule in agenda.rules]
    counts = {
        "missing": len(agenda.missing) + len(agenda.uncovered),
        "with no source": len(agenda.unsupported),
        "not checked": len(agenda.unread_tools),
        "left out": len(agenda.left_out),
    }
    problems = [f"{count:,} {what}" for what, count in counts.items() if count] or ["nothing missing"]
    undecided = len(statuses) - statuses.count(RuleStatus.CARRIED)
    return " · ".join([*problems, *([f"{plural(undecided, 'rule')} to decide"] if undecided else [])]).capitalize()


class AgendaLayout:
    """Lays an agenda out, the gravest first."""

    def __init__(self, checked: Checked, unfolded: set[str]) -> None:
        self._checked, self._agenda, self._unfolded = checked, checked.agenda, unfolded

    def blocks(self, spaced: bool) -> Blocks:
        agenda = self._agenda
        sections = [
            ("Missing", "danger", self._missing()),
            ("No source in the conversation", "violet", self._unsupported()),
            ("Goal", "accent", self._entries("goal", agenda.goal, 2)),
            ("Next", "accent", self._entries("next", agenda.next_steps, _SHOWN_UNFOLDED)),
            ("Rules to keep from now on", "accent", self._rules()),
            ("Still running", "accent", self._entries("running", agenda.running, _SHOWN_UNFOLDED)),
            ("Not carried to the new session", "warn", [_note(text, "warn") for text in self._checked.not_carried]),
            ("Since the last checkpoint", "accent", self._changes()),
            ("The rest", "accent", self._rest()),
        ]
        blocks: Blocks = []
        for heading, tone, rows in sections:
            if rows:
                blocks += [Block([])] if spaced and blocks else []
                blocks += [Block([(heading, f"bold {tone}")]), *rows]
        return blocks

    def _missing(self) -> Blocks:
        agenda = self._agenda
        unread = (
            f"Files, tests and to-dos are not checked, as these tools are unknown: {', '.join(agenda.unread_tools)}"
        )
        lacking = [_missing_block(check) for check in agenda.missing]
        cut_short = [
            _block(("… cut    ", "warn"), found.text, Row(("cut", found.text), found)) for found in agenda.left_out
        ]
        return [
            *([_note(unread, "warn")] if agenda.unread_tools else []),
            *self._some("missing", lacking, max(len(self._checked.review.missing_rules), 5)),
            *(Block([(heading, "")], [("✗ section ", "warn")]) for heading in agenda.uncovered),
            *self._fold("cut", f"{plural(len(cut_short), 'message')} of yours cut for length", cut_short, "warn"),
        ]

    def _unsupported(self) -> Blocks:
        claims = [
            _block((f"? {claim.topic:<7}", "violet"), claim.text, Row((_CLAIM, claim.text), InDraft(claim.text)))
            for claim in self._agenda.unsupported
        ]
        return self._some("claims", claims, _SHOWN_UNFOLDED)

    def _entries(self, name: str, entries: Sequence[str], shown: int) -> Blocks:
        first, rest = (entries, ()) if len(entries) <= shown + 1 else (entries[:shown], entries[shown:])
        seen, folded = ([block for entry in part for block in _entry_blocks(name, entry)] for part in (first, rest))
        return seen + self._fold(name, f"{len(rest):,} more", folded)

    def _rules(self) -> Blocks:
        missing = set(self._checked.review.missing_rules)
        rules = [rule for rule in self._agenda.rules if rule.text not in missing]
        by_status = {status: [rule for rule in rules if rule.status is status] for status in RuleStatus}
        doubtful, carried = (_rule_blocks(by_status[each]) for each in (RuleStatus.DOUBTFUL, RuleStatus.CARRIED))
        return [
            *_rule_blocks(by_status[RuleStatus.REVOKED] + by_status[RuleStatus.NEW]),
            *self._some("doubtful", doubtful, 5),
            *self._fold("carried", f"{plural(len(carried), 'rule')} that an earlier review kept", carried),
        ]

    def _changes(self) -> Blocks:
        """Without what is merely copied: the checks answer for that."""
        agenda = self._agenda
        added, gone = ([each.text for each in part if not is_verbatim(each)] for part in (agenda.added, agenda.removed))
        new = [_entry_block(("+ ", "bold ok"), "added", entry) for entry in added]
        old = [_gone_block(entry) for entry in gone]
        return [*self._some("gone", old, _SHOWN_UNFOLDED), *self._some("added", new, _SHOWN_UNFOLDED)]

    def _rest(self) -> Blocks:
        review, cwd = self._checked.review, self._checked.drafter.snapshot.session.cwd
        chosen = [each for each in review.restorable if each.name in review.draft.header.restore]
        files = [_restored_block(each, each in chosen, cwd) for each in review.restorable]
        size = sum(each.tokens for each in chosen)
        about_files = f"{len(chosen)} of {len(files)} recent files and skills sent again, ~{short(size)} tokens"
        notes = [
            _block(
                ("• ", "muted"), "session memory that the checkpoint lacks", Row(("notes", ""), Passage("Notes", text))
            )
            for text in review.result.texts.values()
            if text.startswith(marks.MEMORY)
        ]
        copied = len(self._agenda.verbatim)
        about_copied = f"{copied:,} copied word for word: your messages, files, commands, excerpts"
        whole = [_block(("▸ ", "muted"), about_copied, Row(("copied", ""), InDraft("")))] if copied else []
        return [*whole, *self._fold("files", about_files, files), *notes]

    def _some(self, name: str, blocks: Blocks, shown: int) -> Blocks:
        """A fold never hides a single row."""
        if len(blocks) <= shown + 1:
            return blocks
        return blocks[:shown] + self._fold(name, f"{len(blocks) - shown:,} more", blocks[shown:])

    def _fold(self, name: str, text: str, blocks: Blocks, tone: str = "muted") -> Blocks:
        unfolded = name in self._unfolded
        handle = Block([(text, tone)], [("▾ " if unfolded else "▸ ", tone)], Row(("fold", name), Fold(name)))
        return [handle, *(blocks if unfolded else ())] if blocks else []


def _block(sign: Span, text: str, row: Row, most_rows: int = 2) -> Block[Row]:
    return Block([(one_line(text, _MOST_CHARACTERS), "")], [sign], row, most_rows)


def _note(text: str, tone: str) -> Block[Row]:
    return Block([(one_line(text, _MOST_CHARACTERS), tone)], [("! ", f"bold {tone}")])


def _plain(entry: str) -> str:
    """An entry on one line, without its bullets and fences."""
    lines = (line.strip() for line in entry.splitlines()[:40])
    return " ".join(line.removeprefix("- ") for line in lines if not line.startswith("```"))


def _entry_block(sign: Span, name: str, entry: str) -> Block[Row]:
    opening = entry.partition("\n")[0].removeprefix("- ")
    return Block(_with_code(entry), [sign], Row((name, entry), InDraft(opening)), 3)


def _entry_blocks(name: str, entry: str) -> Blocks:
    """An entry, and the first few points under it."""
    opening, *points = entry.split("\n  - ")
    is_steps = opening.startswith(STEPS)  # of these the last say where the work stands
    shown = points[-_SHOWN_UNFOLDED:] if is_steps else points[:_SHOWN_UNFOLDED]
    under: Blocks = [Block(_with_code(point), [("  – ", "muted")], None, 3) for point in shown]
    hidden = f"{len(points) - len(shown)} {'earlier' if is_steps else 'more'}"
    more: Blocks = [Block([(hidden, "muted")], [("  … ", "muted")])] if len(points) > len(shown) else []
    return [_entry_block(("• ", "muted"), name, opening), *(more + under if is_steps else under + more)]


def _gone_block(entry: str) -> Block[Row]:
    row = Row(("gone", entry), Passage("In the last checkpoint only", entry))
    return Block(_with_code(entry), [("− ", "bold danger")], row, 2)


def _with_code(entry: str) -> Line:
    parts = one_line(_plain(entry), _MOST_CHARACTERS).split("`")
    return [(part, "sand" if number % 2 else "") for number, part in enumerate(parts)]


def _missing_block(check: Check) -> Block[Row]:
    text: Line = [(one_line(check.text, _MOST_CHARACTERS), "")]
    text += [("  (reworded, perhaps)", "muted")] if check.kept is Kept.PARAPHRASED else []
    return Block(text, [(f"✗ {check.topic:<7}", "bold danger")], Row((check.topic, check.text), check), 3)


_STATUS_NOTES: dict[RuleStatus, Span] = {
    RuleStatus.REVOKED: ("  taken back?", "bold warn"),
    RuleStatus.NEW: ("", ""),
    RuleStatus.DOUBTFUL: ("  a rule?", "warn"),
    RuleStatus.CARRIED: ("", ""),
}


def _rule_blocks(rules: Iterable[RuleChoice]) -> Blocks:
    def blocks(rule: RuleChoice) -> Iterator[Block[Row]]:
        sign = ("■ keep  ", "bold ok") if rule.kept else ("□ drop  ", "muted")
        text = [(one_line(rule.text, _MOST_CHARACTERS), "" if rule.kept else "muted"), _STATUS_NOTES[rule.status]]
        yield Block(text, [sign], Row(("rule", rule.text), rule))
        if rule.revoked_by:
            yield Block([(f"You said later: {one_line(rule.revoked_by)}", "italic warn")], [(" " * 8, "")], None, 2)

    return [block for rule in rules for block in blocks(rule)]


def _restored_block(restored: Restored, chosen: bool, cwd: str) -> Block[Row]:
    origin = "skill" if restored.kind == "skill" else "from disk" if restored.from_disk else "as last read"
    name = one_line(restored.name.removeprefix(f"{cwd}/"))
    text = [(name, "" if chosen else "muted"), (f"  ~{short(restored.tokens)}, {origin}", "muted")]
    sign = ("■ keep  ", "bold ok") if chosen else ("□ drop  ", "muted")
    return Block(text, [sign], Row(("restore", restored.name), restored), 2)
