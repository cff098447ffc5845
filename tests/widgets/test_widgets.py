from hypothesis import example, given
from hypothesis import strategies as st

from ctxvet.text import printable, short
from ctxvet.widgets.chart import COMPACTION, Series, column_of, draw_chart, span_at
from ctxvet.widgets.gauge import Band, Mark, draw_gauge
from ctxvet.widgets.highlight import highlighted_lines
from ctxvet.widgets.lines import clip, width_of, wrap
from ctxvet.widgets.markdown import markdown_lines
from ctxvet.widgets.table import Column, table_heading, table_row

LINES = st.lists(st.tuples(st.text("ab 宽é[]", max_size=40), st.sampled_from(["", "ok"])), max_size=5)


def joined(line):
    return "".join(text for text, _ in line)


@given(LINES, st.integers(0, 60))
def test_a_clipped_line_has_exactly_its_width(line, width):
    assert width_of(clip(line, width)) == width


@given(LINES, st.integers(2, 60))
@example([("宽宽宽", "")], 2)
def test_wrapping_loses_nothing_and_never_overflows(line, width):
    rows = wrap(line, width)
    assert "".join(map(joined, rows)) == joined(line)
    assert all(width_of(row) <= width for row in rows)


@given(st.lists(st.integers(0, 250_000), max_size=4), st.integers(0, 200))
def test_the_gauge_fits_any_width_and_any_marks(places, width):
    marks = [Mark(at, f"line {short(at)}", "ok") for at in places]
    assert all(width_of(row) == width for row in draw_gauge([Band(50_000, "█", "ok")], marks, 200_000, width))


def test_the_gauge_is_to_scale():
    bar = joined(draw_gauge([Band(25, "a", ""), Band(25, "b", "")], [Mark(75, "limit", "")], 100, 20)[0])
    assert bar == "aaaaabbbbb·····│····"


@given(st.integers(1, 500), st.integers(1, 200))
def test_every_call_has_a_column(count, width):
    assert {index for column in range(width) for index in span_at(column, count, width)} == set(range(count))


def test_a_squeezed_chart_keeps_its_peak_and_its_events():
    values = [1] * 500 + [80] + [1] * 499
    top, *_, axis = map(joined, draw_chart(Series(values, 80, events={900: ("▼", "")}), 10, 3))
    assert (top, axis) == ("     █    ", "─────────▼")


def test_code_is_coloured_behind_its_line_numbers():
    (line,) = highlighted_lines("     7\tdef run(): pass", "a.py", 80)
    assert joined(line) == "   7 def run(): pass"
    assert ("def", "violet") in line


@given(st.text())
def test_printable_text_holds_no_controls(text):
    assert all(
        character in "\n\t" or not (character < " " or "\x7f" <= character <= "\x9f") for character in printable(text)
    )


def test_a_compaction_wins_a_shared_column_over_other_marks_and_the_cursor():
    series = Series([1] * 100, 1, events={50: ("✂", ""), 51: COMPACTION, 52: ("×", "")}, cursor=53)
    assert joined(draw_chart(series, 10, 3)[-1]) == "─────▼────"


@given(
    st.integers(48, 200),
    st.sampled_from([(80, 95, 115, 118, 121), (140, 147, 167, 177, 200), (110, 947, 967, 977, 1000)]),
)
def test_the_warning_and_the_trigger_always_have_a_label(width, places):
    soft, warning, trigger, blocking, window = places
    names = {trigger: "auto-compact 167k", warning: "warning/error 147k", soft: "soft 140k", blocking: "blocking 177k"}
    text = "".join(map(joined, draw_gauge([], [Mark(at, name, "") for at, name in names.items()], window, width)))
    assert "auto-compact" in text and "warning" in text


def test_the_gauge_leaves_out_the_label_that_is_crowded():
    names = {967: "auto-compact", 947: "warning", 700: "soft", 977: "blocking"}
    rows = draw_gauge([], [Mark(at, name, "") for at, name in names.items()], 1000, 78)
    assert all(name in "".join(map(joined, rows)) for name in ("soft", "auto-compact", "warning"))


@given(st.integers(1, 500), st.integers(1, 200))
def test_a_call_is_marked_in_a_column_that_stands_for_it(count, width):
    assert all(index in span_at(column_of(index, count, width), count, width) for index in range(count))


def test_a_stack_shares_its_column_by_size():
    series = Series([24], 24, stack=lambda index: [(10, "slate"), (14, "teal")])
    assert [row[0] for row in draw_chart(series, 1, 4)[:3]] == [("█", "teal"), ("▂", "slate on_teal"), ("█", "slate")]


def test_the_ends_of_a_chart_are_labelled_under_its_columns():
    series = Series([1] * 3, 1, ends=("08:00", "09:30"))
    assert joined(draw_chart(series, 30, 6)[-1]) == "08:00        09:30"


def test_a_table_gives_the_rest_to_one_column_and_leaves_out_what_has_no_room():
    columns = [Column("name"), Column("bar", 4, shown_from=20), Column("n", 3, right=True)]
    cells = [[("宽 name", "")], [("##", "")], [("7", "")]]
    assert joined(table_heading(columns, 20)) == "name        bar    n"
    assert joined(table_row(columns, cells, 20)) == "宽 name     ##     7"
    assert joined(table_row(columns, cells, 9)) == "宽 n…   7"


def test_markdown_keeps_tags_link_targets_and_the_shape_of_a_table():
    text = "# Plan\n\n- see <b>[it](http://x/y)</b>\n\n| a | bb |\n|---|---|\n| 1 | `2` |"
    lines = [joined(line).rstrip() for line in markdown_lines(text, 40)]
    shown = [line.split() for line in lines if set(line) - set(" ─")]
    assert shown == [["Plan"], ["•", "see", "<b>it", "(http://x/y)</b>"], ["a", "bb"], ["1", "2"]]


_MARKDOWN_PIECES = [
    "word",
    " ",
    "\n",
    "\n\n",
    "- ",
    "1. ",
    "> ",
    "# ",
    "**",
    "`",
    "```",
    "|",
    "|-|-|\n",
    "<i>",
    "    ",
    "\t",
]


@given(st.lists(st.sampled_from(_MARKDOWN_PIECES), max_size=30).map("".join))
@example("> " * 60 + "word")
@example("|a|\n|-|\n|word|word|")
@example("```word\ncode\n```")
def test_markdown_loses_no_word(text):
    assert "".join(map(joined, markdown_lines(text, 300))).count("word") == text.count("word")
