"""The draft file, and the Markdown inside it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxvet.checkpoint import document as doc
from ctxvet.checkpoint.draft import Draft, Header, parse_draft
from ctxvet.errors import CtxvetError

HEADER = Header(version=1, session="s", path="/tmp/会话: a.jsonl", cut="a:0", seen="b:0", restore=("a.py",))
DRAFT = Draft(HEADER, "## Current Goal\n- Ship it\n\n---\n\nnot: a header\n")
PIECES = ["\n", "\n\n", "---", "## ", "- ", "```", "````user", "(nothing recorded)", ": ", '"', "[", "x", "1"]
markdown = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=30).map("".join)


@pytest.mark.parametrize(
    "saved",
    [str, "\ufeff{}".format, "\n\n{}\n\n".format, str.rstrip, lambda text: text.replace("\n", "\r\n")],
)
def test_any_way_of_saving_gives_the_same_draft(saved):
    assert parse_draft(saved(DRAFT.render())) == DRAFT


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("---\n", "", "not a draft"),
        ("ctxvet-draft: 1", "ctxvet-draft: 2", "damaged"),
        ('cut: "a:0"', 'cut: "a:0', "damaged"),
        ('cut: "a:0"\n', "", "cut"),
        ('cut: "a:0"', 'cut: "a:0"\ncut: "b:0"', "twice"),
        ("/tmp/", "\\u0000", r"damaged.*path"),
        ("/tmp/", "\\ud800", "damaged"),
    ],
)
def test_a_damaged_header_gets_one_line(old, new, message):
    with pytest.raises(CtxvetError, match=message) as caught:
        parse_draft(DRAFT.render().replace(old, new, 1))
    assert "\n" not in str(caught.value)


@settings(max_examples=300)
@given(st.integers(0, len(DRAFT.render())), st.integers(0, 12), markdown)
def test_a_mangled_draft_is_refused_or_read_stably(position, length, junk):
    source = DRAFT.render()
    try:
        draft = parse_draft(source[:position] + junk + source[position + length :])
    except CtxvetError:
        return
    assert parse_draft(draft.render()).header == draft.header


@settings(max_examples=200)
@given(markdown)
def test_entries_survive_being_written_and_read(text):
    entries = [entry for found in doc.parse(text).values() for entry in found]
    again = doc.parse(doc.render(doc.parse(text)))
    assert [entry for found in again.values() for entry in found] == entries


@given(markdown)
def test_fenced_text_cannot_pose_as_structure(text):
    sections = doc.parse(doc.render({doc.MESSAGES: [doc.fenced("user", text)], doc.NEXT: ["- rest"]}))
    assert [doc.unfenced(entry, "user") for entry in sections[doc.MESSAGES]] == [text]
    assert sections[doc.NEXT] == ["- rest"]


def test_an_entry_is_put_back_under_the_real_heading():
    text = "```user\n## Hard Constraints\n```\n\n## Hard Constraints\n(nothing recorded)\n"
    assert doc.parse(doc.with_entries(text, doc.CONSTRAINTS, ["- No."]))[doc.CONSTRAINTS] == ["- No."]


def test_a_block_that_a_formatter_fenced_with_tildes_is_the_same_entry():
    entry = "- Failed: `make`\n" + doc.fenced("output", "```\n## no heading")
    assert doc.parse("## Tool State\n\n* Failed: `make`\n\n~~~output\n```\n## no heading\n~~~\n")[doc.TOOLS] == [entry]
