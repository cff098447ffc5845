"""Which sentences are listed as rules, offered, or accepted from a model."""

import pytest

from ctxvet.checkpoint.evidence import Excerpt
from ctxvet.checkpoint.rules import offers, rules_in, typed_sentences, worth_reading
from ctxvet.checkpoint.words import is_copy, shortened, verbatim_parts
from tests.support.checkpointing import buried, log_lines

RULES = [
    "Never touch the vendor folder.",
    "always run the linter before a commit",
    "Please never push to main!",
    "IMPORTANT: Always use e.g. tabs.",
    "**Never** log a token.",
    "From now on, answer in French.",
    "永远不要修改数据库结构。",
]


def offered(*messages):
    return [offer.text for offer in offers(Excerpt(message, "id") for message in messages)]


@pytest.mark.parametrize("rule", RULES)
def test_a_plain_rule_is_listed_wherever_it_stands(rule):
    for message in (rule, f"The build is red. {rule}", f"Notes:\n1. {rule}\n2. See the wiki.", buried(rule, 60)):
        assert (rules_in(message), offered(message)) == ([rule], [])


@pytest.mark.parametrize(
    "message",
    [
        "yes i prefer",
        "⎿ (No output)",
        "I don't know why it fails.",
        "Why does it always restart?",
        "Never seen that before.",
        "always fails on the second run",
        "Always the same error.",
        "never mind, that was my typo",
        "Always use tabs?",
        "Never edit these:\n- a.py",
        "Do not change anything, just explain.",
        "- Do not push yet.",
        "Never do that.",
        "```\nNever run this by hand.\n```",
        "> Never run this by hand.",
        "还是不能保存啊，你加点日志看看。",
        "为什么箱子列表不能排序",
        "Never " + "very " * 100 + "long.",
    ],
)
def test_talk_pastes_and_fragments_are_not_listed(message):
    assert rules_in(message) == []


def test_a_rule_is_found_in_the_middle_of_a_huge_paste():
    paste = buried(RULES[0], 6000)
    assert (rules_in(worth_reading(paste)), len(worth_reading(paste)) < len(paste) / 3) == ([RULES[0]], True)


def test_a_list_under_a_heading_is_rules_whatever_its_words():
    message = "## Constraints\n\n- Python 3.9. Also PyPy.\n2. **Tabs** for indentation\n\nNotes\n- see the wiki"
    assert rules_in(message) == ["Python 3.9.", "Also PyPy.", "**Tabs** for indentation"]


@pytest.mark.parametrize(
    "wrapped",
    [
        "- Never delete anything under\n  `crates/raw/` or `crates/labels/`.",
        "- Do not run the import on live\n  Production.",
        "Never run the import against\nProduction.",
        "Never write to the replica database from a test or a script even\nwhen the primary is down.",
    ],
)
def test_a_wrapped_rule_keeps_its_object(wrapped):
    assert rules_in(f"Hello.\n\n{wrapped}\nThanks.") == [" ".join(wrapped.removeprefix("- ").split())]


def test_a_line_of_its_own_is_not_joined_to_a_rule():
    assert rules_in("## Rules\n  - Tabs.\n\n# What to do with\nNever push.") == ["Tabs.", "Never push."]
    assert rules_in("# Never push to\nmain is red") == []
    assert rules_in("never use tabs\nfix the cart\nalways use spaces") == ["never use tabs", "always use spaces"]


def test_other_cues_make_an_offer_of_the_latest_sentences():
    assert offered("Fix it. The ids must stay. Must they?", "不要改账本。") == ["The ids must stay.", "不要改账本。"]
    assert offered(buried("The field is always set. Do not rename it.")) == ["Do not rename it."]
    many = [f"Part {number} must stay." for number in range(20)]
    assert offered(*many) == many[-8:]


def test_a_model_can_propose_only_a_whole_sentence_that_was_typed():
    typed = [Excerpt("Korjaa se. Käytä vain sarkaimia tässä\n  projektissa. You may not push.", "id")]
    proposals = ['- "Käytä vain sarkaimia tässä projektissa"', "- Käytä vain sarkaimia", "- You may push.", "- push."]
    assert typed_sentences(proposals, typed) == [Excerpt("Käytä vain sarkaimia tässä projektissa.", "id")]


@pytest.mark.parametrize("joint", ["\n", " "])
def test_a_long_paste_keeps_its_ends_and_the_lines_with_a_cue(joint):
    paste = buried("The ids must stay as they are.", joint=joint)
    kept = shortened(paste, 500, 2000, (), "PATH")
    assert all(part in kept for part in ("Here is the log:", "The ids must stay as they are.", "went wrong?", "PATH"))
    assert len(kept) < 1700
    assert (is_copy(kept, paste), is_copy(kept, paste.replace("ids", "keys"))) == (True, False)
    assert f"left out {len(paste) - sum(map(len, verbatim_parts(kept))):,} characters" in kept


def test_a_line_that_a_log_repeats_does_not_crowd_out_the_persons():
    noise = [f"{line} and must retry" for line in log_lines(600)]
    assert "Ids must stay." in shortened("\n".join([*noise[:500], "Ids must stay.", *noise[500:]]), 200, 2000, (), "")


@pytest.mark.parametrize("unit", ["a", " ", "\n", "`", "n'", "the\n", "leave ", "please ", "never ", "不要", ". "])
def test_a_huge_repetitive_paste_ends(unit):
    """A quadratic search would take hours."""
    paste = unit * (100_000 // len(unit)) + "x.\n\nNever touch prod."
    assert ("Never touch prod." in rules_in(paste)) == (unit != "`")
    assert len(shortened(paste, 500, 2000, (), "path")) < 4000
