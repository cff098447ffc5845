"""What a review must decide, and what becomes of each decision."""

import re

import pytest

from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.agenda import RuleStatus, drop_rule, keep_rule
from ctxvet.checkpoint.draft import Draft, parse_draft
from ctxvet.workflow.compact.approve import approve_draft
from ctxvet.workflow.sessions.open_session import OpenSession
from tests.support.builder import Builder, filler
from tests.support.checkpointing import approved, context_text, drafter_for, work_on, working_session

RULE, VENDOR, FOR_NOW = (
    "Always use snake_case for *all* names.",
    "Never touch the vendor folder.",
    "Don't push it yet.",
)
PERMISSION = "You can touch the vendor folder now."


@pytest.fixture
def opened(open_path, tmp_path):
    return open_path(working_session(f"Fix the cart. {RULE} {VENDOR}", FOR_NOW, PERMISSION).write(tmp_path))


def agenda_of(opened, draft=None):
    drafter = drafter_for(opened)
    return drafter.agenda(drafter.review(draft or drafter.local()))


def statuses(agenda):
    return {rule.text: (rule.status, rule.kept) for rule in agenda.rules}


def test_rules_are_sorted_by_what_there_is_to_decide(opened):
    agenda = agenda_of(opened)
    assert list(statuses(agenda).items()) == [
        (RULE, (RuleStatus.NEW, True)),
        (VENDOR, (RuleStatus.NEW, True)),
        (FOR_NOW, (RuleStatus.DOUBTFUL, False)),
    ]
    assert agenda.is_clear


def test_decisions_need_no_override_and_hold_in_the_next_round(opened):
    draft = keep_rule(drop_rule(drafter_for(opened).local(), VENDOR), FOR_NOW)
    after = approved(opened, draft)
    work_on(after, 1)
    agenda = agenda_of(after)
    assert statuses(agenda) == dict.fromkeys((FOR_NOW, RULE), (RuleStatus.CARRIED, True))


def test_a_rule_deleted_by_hand_returns_from_neither_memory_nor_the_tail(open_path, tmp_path):
    opened = approved(open_path(working_session(VENDOR).write(tmp_path)))
    work_on(opened, 1)
    more = working_session()
    more.user(f"One more thing. {RULE}")
    in_tail = open_path(more.write(tmp_path))
    for session, rule in ((opened, VENDOR), (in_tail, RULE)):
        after = approved(session, edit=lambda text, rule=rule: text.replace(f"- {rule}\n", ""), allow_missing=True)
        work_on(after, 2)
        assert f"- {rule}" not in context_text(approved(after))
    work_on(after, 3, RULE)
    assert RULE in drafter_for(after).evidence.rules  # given again


def as_a_formatter_saves_it(source):
    """What Prettier does to a draft, and `*` for bullets."""
    _, header, text = source.split("---\n", 2)
    header = re.sub(r"restore: \[(.*)\]", r"restore:\n  [\n    \1,\n  ]", header).replace('"', "'")
    lines, fenced = [], False
    for line in text.split("\n"):
        if line.startswith("```"):
            lines += [line] if fenced else ["", line]
            fenced = not fenced
        elif fenced:
            lines.append(line)
        else:
            wrapped = re.sub(r"(?<=^.{30})([^` ]*) (?=\w)", r"\1\n  ", line.replace("*all*", "_all_"))
            lines += [re.sub("^- ", "* ", wrapped), *[""] * line.startswith("## ")]
    return f"---\n{header}---\n" + "\n".join(lines)


def test_who_wrote_an_entry_survives_a_formatter(open_path, tmp_path):
    session = working_session(f"Fix the rounding of the cart total for every currency. {RULE}")
    session.tool("Bash", "E   assert 1 == 2\n1 failed", failed=True, command="pytest")
    session.reads(14, lines=20)
    opened = open_path(session.write(tmp_path))
    draft = drafter_for(opened).local()
    assert draft.header.restore
    mine = Draft(draft.header, doc.with_entries(draft.text, doc.GOAL, ["- MINE"]))
    saved = parse_draft(as_a_formatter_saves_it(mine.render()))
    after = OpenSession.at_path(opened.workspace, approve_draft(opened, saved).path)
    evidence = drafter_for(after).evidence
    assert (saved.header, evidence.added) == (draft.header, {doc.GOAL: ["- MINE"]})
    assert doc.unfenced(evidence.test.text, "output") == "E   assert 1 == 2\n1 failed"


def test_a_formatter_does_not_reword_a_rule(open_path, tmp_path):
    rule = "Never touch __init__.py or *.lock files."
    opened = open_path(working_session(f"Tidy up. {rule}").write(tmp_path))
    draft = drafter_for(opened).local()
    formatted = draft.text.replace(f"- {rule}", "- Never touch **init**.py or\n  \\*.lock files.")
    approve_draft(opened, Draft(draft.header, formatted))
    assert formatted != draft.text
    assert f"- {rule}" in opened.notes.memory()
    assert "**init**" not in opened.notes.memory()


def test_separators_and_bidi_marks_stay_in_what_is_sent(open_path, tmp_path):
    words = "Label them.\u2028Never reuse \u2067תווית\u2069.\u2029Go."
    assert words in context_text(approved(open_path(working_session(words).write(tmp_path))))


def test_all_is_not_well_where_no_tool_is_understood(cli, open_path, tmp_path):
    session = Builder()
    session.user("Fix it.")
    for _ in range(6):
        session.tool("frobnicate", filler(40), what="x")
    agenda = agenda_of(open_path(path := session.write(tmp_path)))
    assert (agenda.unread_tools, agenda.is_clear) == (["frobnicate"], False)
    assert "No tool is understood" in cli("draft", path).stderr
