"""Single decisions of `apply`, the cuts, the fold and the flags, on contexts small enough to work out by hand."""

import pytest
from msgspec.structs import replace

from ctxvet.compaction.apply import apply
from ctxvet.compaction.cut import StaleCutError, covered, cuts, memory_cut, range_of_rounds
from ctxvet.compaction.lasting import in_force
from ctxvet.compaction.plan import Checkpoint, Fate, Plan
from ctxvet.compaction.references import reference
from ctxvet.compaction.risks import Flag, flags
from ctxvet.compaction.strategies import clear, fold, registry
from ctxvet.compaction.strategies.strategy import Context, Reason, Selector
from ctxvet.errors import CtxvetError
from ctxvet.ledger.entries import Basis, Entry
from ctxvet.ledger.estimator import family_of
from ctxvet.session.context import Provider, moment
from ctxvet.session.items import LAYER_OF, Author, Body, Item, Kind, Topic
from ctxvet.session.tools import ALL_LINES, CallOutcome, Role, ToolFacts
from ctxvet.settings import EditingSettings, MemorySettings, Settings

FAMILY = family_of("claude-sonnet-4-6")
AUTHORS = {Kind.USER: Author.PERSON, Kind.ASSISTANT: Author.AGENT, Kind.TOOL_USE: Author.AGENT}


def entry(id, kind, round, tokens=100, **fields):
    is_reply = kind in (Kind.ASSISTANT, Kind.THINKING, Kind.TOOL_USE)
    given = {"position": 0, "reply": f"reply{round}" * is_reply, "author": AUTHORS.get(kind, Author.CLIENT)} | fields
    return Entry(Item(id, kind, LAYER_OF[kind], "", id, tokens, **given), tokens, Basis.ESTIMATE, round)


def pair(name, round, tokens=1000, role=Role.READ, path="", **fields):
    """A call named `name`, and its result named `name!`."""
    tool = ToolFacts(role.value, role, paths=(path or f"/{name}",), request=sum((path or name).encode()))
    shared = {"tool_use_id": name, "tool": tool}
    return [
        entry(name, Kind.TOOL_USE, round, **shared),
        entry(f"{name}!", Kind.TOOL_RESULT, round, tokens, **shared | fields),
    ]


PROMPT = entry("prompt", Kind.USER, 0)


def names(result):
    """The ids of what stays, with "note" for an inserted text."""
    return [one.item.id if one.item.recorded else "note" for one in result.entries]


def folding(*ids, **fields):
    return Plan(fold=frozenset(id for name in ids for id in (name, f"{name}!")), **fields)


def fold_reasons(entries):
    return registry.FOLD.propose(Context(entries, Settings(), FAMILY), Selector(fold.ROUNDS, 1)).reasons


def test_a_note_waits_for_the_results_that_stay():
    (a, a_result), (b, b_result) = pair("a", 1), pair("b", 1)
    assert names(apply([PROMPT, a, b, a_result, b_result], folding("a"), FAMILY)) == ["prompt", "b", "b!", "note"]


def test_a_notice_splits_a_run_only_where_no_message_may_be_inserted():
    entries = [PROMPT, *pair("a", 1), entry("system", Kind.REMINDER, 1, standing=True), *pair("b", 2), *pair("c", 3)]
    assert names(apply(entries, folding("a", "b", "c"), FAMILY)) == ["prompt", "note", "system"]
    in_place = apply(entries, folding("a", "b", "c", provider=Provider(alternates=True)), FAMILY)
    assert names(in_place) == ["prompt", "a", "a!", "system", "b", "b!"]


def test_a_lacking_pin_goes_into_the_last_note_where_no_message_may_be_inserted():
    plan = folding("a", provider=Provider(alternates=True), lacking_pins=("Never round.",))
    assert apply([PROMPT, *pair("a", 1)], plan, FAMILY).texts["a!"].endswith("```pinned\nNever round.\n```")


@pytest.mark.parametrize(
    ("lines", "shown"), [(ALL_LINES, ""), (range(5, ALL_LINES.stop), ":5-"), (range(5, 9), ":5-8")]
)
def test_a_line_says_which_part_of_a_file_was_read(lines, shown):
    tool = ToolFacts("Read", Role.READ, paths=("/app/a.py",), line_range=lines)
    result = apply([PROMPT, *pair("a", 1, tool=tool)], folding("a", cwd="/app"), FAMILY)
    assert result.lines["a!"].startswith(f"Read a.py{shown} [ok] ")


def test_a_reference_never_changes_as_sessions_hold_it():
    assert reference(pair("a", 1)[1].item, "lineage") == "a4n4trrv"


def test_what_a_step_left_unexplained_goes_with_its_folded_result_only():
    rest = [entry(f"rest{round}", Kind.UNEXPLAINED, round) for round in (1, 2)]
    entries = [PROMPT, *pair("a", 1), rest[0], *pair("b", 2), rest[1]]
    assert names(apply(entries, folding("a"), FAMILY)) == ["prompt", "note", "b", "b!", "rest2"]


def test_only_the_apis_own_editing_leaves_later_signed_thinking():
    entries = [PROMPT, *pair("a", 1), entry("thought", Kind.THINKING, 2, 70), entry("said", Kind.ASSISTANT, 2)]
    plan = Plan({"a!": Fate.DROP})
    result = apply(entries, plan, FAMILY)
    assert (result.thinking, result.untouched) == (70, 200)
    assert "thought" in names(apply(entries, replace(plan, server_side=True), FAMILY))
    assert apply(entries, Plan({"thought": Fate.DROP}), FAMILY).thinking == 0


def test_a_checkpoint_archives_what_was_marked_and_counts_what_the_client_sends_again():
    entries = [PROMPT, entry("rules", Kind.MEMORY, 0, 300, standing=True), *pair("a", 1), *pair("b", 2)]
    result = apply(entries, Plan({"a!": Fate.ARCHIVE}, Checkpoint("", "a!", assumed_tokens=50)), FAMILY)
    assert [one.item.id for one in result.archived] == ["a!"]
    assert [one.tokens for one in result.entries] == [300, 50, 100, 1000]


def test_what_stands_on_no_record_cannot_be_cleared():
    unrecorded = entry("guess", Kind.REMINDER, 0, position=-1)
    assert not apply([PROMPT, unrecorded], Plan({"guess": Fate.DROP}), FAMILY).changed


def test_a_fold_takes_restored_files_and_spares_answers_and_what_is_standing():
    entries = [
        PROMPT,
        entry("restored", Kind.REMINDER, 0, topic=Topic.RESTORED_FILE),
        entry("listing", Kind.REMINDER, 0, series="skills", standing=True),
        *pair("asked", 1, role=Role.QUESTION, author=Author.PERSON),
        entry("listing2", Kind.REMINDER, 1, series="skills", standing=True),
        entry("said", Kind.ASSISTANT, 2),
    ]
    assert fold_reasons(entries) == {"restored": Reason.SELECTED} | dict.fromkeys(
        ("asked", "asked!"), Reason.YOUR_WORDS
    )


def test_a_placeholder_and_what_the_client_sends_again_are_not_in_force():
    states = ({}, {"cleared": True}, {"standing": True})
    items = [entry(f"{n}", Kind.REMINDER, 0, topic=Topic.LIVE_STATE, **state).item for n, state in enumerate(states)]
    assert in_force(items) == {"0"}


def test_the_idle_rule_spares_the_result_that_ended_the_pause():
    times = ("2026-03-02T09:00:00Z", "2026-03-02T11:00:00Z")
    entries = [PROMPT, *pair("a", 1, time=times[0]), *pair("b", 2, time=times[1])]
    settings = replace(Settings(), micro=replace(Settings().micro, keep=0))
    context = Context(entries, settings, FAMILY, now=moment(times[1]))
    assert list(registry.propose(context, Selector(clear.IDLE, 120)).plan.fates) == ["a!"]


def test_a_range_is_narrowed_to_whole_rounds():
    (b, b_result), (c, c_result) = pair("b", 2), pair("c", 2)
    entries = [PROMPT, *pair("a", 1), b, c, b_result, c_result, *pair("d", 3)]
    assert cuts(entries) == [1, 3, 7, 9]
    assert covered(entries, "a!", "d!") == range(3, 9)
    assert covered(entries, "", "b!") == range(3)
    with pytest.raises(StaleCutError):
        covered(entries, "gone", "d!")


def test_a_prefix_alone_is_nothing_to_summarise():
    assert cuts([entry("system", Kind.PREFIX, 0), entry("said", Kind.ASSISTANT, 1)]) == [2]


def test_the_memory_tail_counts_only_prompts_and_replies_as_messages():
    entries = [PROMPT, entry("one", Kind.ASSISTANT, 1), entry("two", Kind.ASSISTANT, 2), *pair("a", 3), *pair("b", 4)]
    assert memory_cut(entries, MemorySettings(tail_min_tokens=1, tail_min_messages=1)) == 2


def flagged(*entries):
    return flags([PROMPT, *entries], lambda item: Body(""))


def test_any_later_run_replaces_a_commands_output_but_a_short_read_replaces_nothing():
    def first_flag(role, later_tokens):
        return flagged(*pair("a", 1, role=role, path="/x"), *pair("b", 2, later_tokens, role, "/x"))["a!"]

    assert first_flag(Role.SHELL, 10) is first_flag(Role.READ, 500) is Flag.SUPERSEDED
    assert first_flag(Role.READ, 499) is Flag.UNDIGESTED


@pytest.mark.parametrize(("last_round", "flag"), [(12, Flag.NEWEST_VIEW), (13, Flag.UNDIGESTED)])
def test_only_the_newest_view_of_a_file_edited_in_the_last_ten_rounds_is_flagged(last_round, flag):
    reads = [*pair("old", 1, path="/x"), *pair("new", 2, 400, path="/x"), *pair("other", 2)]
    found = flagged(*reads, *pair("edit", 3, role=Role.EDIT, path="/x"), entry("more", Kind.USER, last_round))
    assert found == {"old!": Flag.UNDIGESTED, "new!": flag, "other!": Flag.UNDIGESTED}


def test_a_line_gives_the_id_by_which_later_calls_name_a_job():
    tool = ToolFacts("Bash", Role.SHELL, outcome=CallOutcome.RUNNING, handle="job7")
    assert (
        apply([PROMPT, *pair("a", 1, tool=tool)], folding("a"), FAMILY)
        .lines["a!"]
        .startswith("Bash a! [started, id job7]")
    )


def test_thinking_goes_with_its_replys_call_though_the_plan_does_not_name_it():
    entries = [PROMPT, entry("thought", Kind.THINKING, 1), *pair("a", 1)]
    assert names(apply(entries, folding("a"), FAMILY)) == ["prompt", "note"]


def test_what_a_checkpoint_carries_stays_paired_and_in_turn():
    rules = entry("rules", Kind.MEMORY, 1, topic=Topic.MEMORY_FILE)
    entries = [PROMPT, *pair("job", 1, topic=Topic.LIVE_STATE), rules, entry("said", Kind.ASSISTANT, 2)]
    plan = Plan({"job!": Fate.DROP}, Checkpoint("Summary.", "rules"), provider=Provider(alternates=True))
    assert [(one.item.kind, one.item.cleared) for one in apply(entries, plan, FAMILY).entries] == [
        (Kind.SUMMARY, False),
        (Kind.TOOL_USE, False),
        (Kind.TOOL_RESULT, True),
        (Kind.ASSISTANT, False),
        (Kind.MEMORY, False),
        (Kind.ASSISTANT, False),
    ]


def test_a_call_that_was_never_answered_does_not_block_a_cut():
    entries = [PROMPT, pair("a", 1)[0], entry("said", Kind.ASSISTANT, 2)]
    assert covered(entries, "", "a") == range(2)


@pytest.mark.parametrize(("least", "most", "cut"), [(1100, 9000, 5), (1101, 9000, 3), (9000, 2200, 3), (9000, 2199, 5)])
def test_the_memory_tail_grows_to_its_least_and_never_past_its_most(least, most, cut):
    entries = [PROMPT, *pair("a", 1), *pair("b", 2), *pair("c", 3)]
    assert memory_cut(entries, MemorySettings(least, 0, most)) == cut


@pytest.mark.parametrize(("trigger", "cleared"), [(1, ["a!"]), (2, [])])
def test_the_api_clears_only_past_its_trigger(trigger, cleared):
    settings = Settings(editing=EditingSettings(trigger=trigger, trigger_unit="tool_uses", keep=1))
    context = Context([PROMPT, *pair("a", 1), *pair("b", 2)], settings, FAMILY)
    assert list(registry.API_EDITING.propose(context).plan.fates) == cleared


def test_a_cut_inside_a_round_or_over_no_message_is_never_made():
    entries = [entry("system", Kind.PREFIX, 0), entry("said", Kind.ASSISTANT, 1), *pair("a", 1)]
    with pytest.raises(CtxvetError, match="nothing to summarise"):
        covered(entries, "", "said")
    with pytest.raises(CtxvetError, match="nothing to summarise"):
        range_of_rounds(entries, 0, 0)
