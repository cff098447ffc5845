"""An item's content and its row, from a transcript as the client writes it."""

from ctxvet.views.content import rendered
from ctxvet.views.items import item_row
from tests.support.builder import Builder, filler


def text_of(line):
    return "".join(text for text, _ in line).rstrip()


def shown(opened, index):
    item = opened.snapshot.session.items[index]
    return rendered(item, opened.body(item), 60)[0]


def test_an_edit_is_a_diff(tmp_path, open_path):
    built = Builder()
    built.user("Go.")
    built.tool("Edit", "done", file_path="/a.py", old_string="same\nold 1\nold 2", new_string="same\nnew 1\nnew 2")
    lines = shown(open_path(built.write(tmp_path)), -2)
    assert list(map(text_of, lines)) == ["  same", "- old 1", "- old 2", "+ new 1", "+ new 2"]


def test_colour_codes_become_colours_and_leave_the_title(tmp_path, open_path):
    built = Builder()
    built.user("Go.")
    built.tool("Bash", "\x1b[38;2;255;0;0mFAIL\x1b[0m one\x1b[K", command="make")
    built.user("\x1b[1mpasted\x1b[22m text")
    opened = open_path(built.write(tmp_path))
    assert shown(opened, -2) == [[("FAIL", "danger"), (" one", "")]]
    assert "pasted text" in text_of(item_row(opened.snapshot.entries[-1], 80, 1, ""))


def test_a_reply_is_rendered_and_a_prompt_stays_as_it_was_typed(tmp_path, open_path):
    built = Builder()
    built.user("Keep **this** as it is.")
    built.reply("Keep **this** as it is.")
    opened = open_path(built.write(tmp_path))
    assert [text_of(shown(opened, index)[0]) for index in (-2, -1)] == [
        "Keep **this** as it is.",
        "Keep this as it is.",
    ]


def test_a_read_keeps_its_file_name_and_lines_in_a_narrow_row(tmp_path, open_path):
    built = Builder()
    built.user("Go.")
    built.tool("Read", filler(20), file_path="/a/very/long/way/down/to/the/parser.py", offset=100, limit=20)
    entry = open_path(built.write(tmp_path)).snapshot.entries[-1]
    assert "parser.py:100-119" in text_of(item_row(entry, 54, 1, ""))
