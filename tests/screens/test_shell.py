"""What every screen shares: keys, help, the palette, errors and the terminal."""

import asyncio
import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager

import pyperclip
import pytest
from textual import events
from textual.screen import ModalScreen

from ctxvet.errors import CtxvetError
from ctxvet.sample_sessions import FOLDER
from ctxvet.screens.keymap import all_bindings, checked_keymap
from tests.support.driving import driving


def test_every_binding_has_an_id_with_a_scope_and_a_line_of_help():
    bindings = all_bindings()
    assert {"app.help", "review.approve", "replay.play", "list.down"} <= bindings.keys()
    assert [id for id, binding in bindings.items() if id.count(".") != 1 or not binding.tooltip] == []
    assert checked_keymap({id: binding.key for id, binding in bindings.items()})[0].keys() == bindings.keys()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"review.approve": "ctrl-a"}, "`ctrl-a` for `review.approve` is not a key"),
        ({"review.approve": "hyper+a"}, "not a key"),
        ({"review.approve": ""}, "not a key"),
        ({"review.approve": "x", "review.reject": "x"}, "`x` would be both `review.approve` and `review.reject`"),
        ({"review.approve": "?", "app.help": "?"}, "both `review.approve` and `app.help`"),
    ],
)
def test_a_wrong_keymap_is_named(keys, message):
    with pytest.raises(CtxvetError, match=message):
        checked_keymap(keys)


@pytest.mark.parametrize(
    ("keys", "notice"),
    [
        ('"review.aprove" = "A"', "no binding `review.aprove`; did you mean `review.approve`"),
        ('"inspector.next_view" = "V"', "no binding `inspector.next_view`"),
        ('"inspector.sort" = "c"', "`c` is now `inspector.sort`, so `inspector.checkpoint` has no key"),
    ],
)
async def test_a_keymap_for_other_ids_or_usual_keys_still_opens(keys, notice, home, source, open_path):
    (home / "config.toml").write_text(f"[keys]\n{keys}\n")
    async with driving(open_path(source)) as app:
        assert notice in app.toasts
        await app.press("c", until="largest first" if "sort" in keys else "a approve")


async def test_a_copy_reaches_the_systems_clipboard_or_says_that_there_is_none(source, open_path, monkeypatch):
    async with driving(open_path(source)) as app:
        monkeypatch.setattr("pyperclip.copy", pyperclip.init_no_clipboard()[0])
        await app.press("y", until="No system clipboard was found.")
        assert app.app.clipboard.startswith("The parser is tidy")
        monkeypatch.setattr("pyperclip.copy", (copied := []).append)
        await app.press("y", until="Copied.")
        assert copied == [app.app.clipboard]


async def test_a_keymap_reaches_the_action_the_footer_the_help_and_the_palette(home, source, open_path):
    (home / "config.toml").write_text('[keys]\n"review.approve" = "x,f2"\n"review.reject" = "a"\n')
    async with driving(open_path(source)) as app:
        await app.press("c", until="x approve  space keep/drop  a reject")
        await app.press("question_mark", until="x f2  Approve  review.approve")
        assert "Let the client's own compaction" not in app.text
        await app.press("g", until="cache miss")
        await app.press("escape", "f2", until="Approve this checkpoint?")
        await app.press("escape", "ctrl+p")
        await app.type("discard")
        await app.until(lambda: "Reject, and discard the draft" in app.text and "Approve" not in app.text)
        await app.press("enter", until="Rejected.")


async def test_a_narrow_footer_keeps_the_way_back_and_a_click_presses_a_key(source, open_path):
    async with driving(open_path(source), (60, 30)) as app:
        await app.press("c", until="a approve")
        footer = app.text.splitlines()[-1]
        assert footer.rstrip().endswith("esc back  ? help") and "redraft" not in footer
        await app.pilot.click(offset=(footer.index("approve"), 29))
        await app.until("Approve this checkpoint?")


async def test_any_error_of_a_worker_is_shown_and_logged_and_the_app_goes_on(source, open_path):
    async with driving(open_path(source)) as app:
        app.app.screen.background("failing", lambda: 1 / 0, print)
        await app.until("An internal error (ZeroDivisionError)")
        assert isinstance(app.bugs.pop(), ZeroDivisionError)
        app.app.screen.background("failing", (source.parent / "gone").read_text, print)
        await app.until("gone: No such file")
        await app.press("c", until="Nothing missing")


async def test_the_callback_of_any_modal_is_called(source, open_path):
    answers = []
    async with driving(open_path(source)) as app:
        await app.app.push_screen(modal := ModalScreen(), answers.append)
        modal.dismiss("yes")
        await app.until(lambda: answers == ["yes"])


async def test_two_quick_clicks_on_a_notice_only_close_it(source, open_path):
    async with driving(open_path(source), notices=True) as app:
        for pause in (0, 0.002, 0.005, 0.01, 0.02):
            app.app.screen.tell("A notice.")
            await app.until(lambda: "A notice." in app.text)
            x, y = app.app.screen.query_one("Toast").region.offset + (3, 1)  # noqa: RUF005
            for _ in range(2):
                for kind in (events.MouseDown, events.MouseUp):
                    app.app.post_message(kind(None, x, y, 0, 0, 1, False, False, False, x, y))
                await asyncio.sleep(pause)
            await app.until(lambda: "A notice." not in app.text)
        assert app.app.return_code is None


LEAVES_THE_SCREEN = b"\x1b[?1049l"
needs_terminal = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


def read_until(terminal, sign):
    seen = b""
    while sign not in seen:
        assert select.select([terminal], [], [], 120)[0], seen[-2000:]
        seen += os.read(terminal, 2**16)
    return seen


@contextmanager
def in_a_terminal(*arguments):
    terminal, far_end = os.openpty()
    with subprocess.Popen([sys.executable, *arguments], stdin=far_end, stdout=far_end, stderr=far_end) as process:
        try:
            yield terminal, process
        finally:
            process.kill()
            os.close(terminal)
            os.close(far_end)


@needs_terminal
def test_sigterm_gives_the_terminal_back():
    with in_a_terminal("-m", "ctxvet", "demo", "--tour") as (terminal, process):
        read_until(terminal, b"Lesson 1 of")
        process.terminate()
        assert b"\x1b[?1000l" in read_until(terminal, LEAVES_THE_SCREEN)  # the mouse is off again
        assert process.wait(120) == 128 + signal.SIGTERM


@needs_terminal
def test_a_crash_is_one_line_with_none_of_the_sessions_text():
    program = "from ctxvet.screens.base import Page; Page.on_mount = lambda self: 1 / 0; import ctxvet.__main__"
    with in_a_terminal("-c", program, "open", FOLDER / "checkout.jsonl") as (terminal, process):
        said = read_until(terminal, b"debug.log").rpartition(LEAVES_THE_SCREEN)[2]
        assert b"an internal error (ZeroDivisionError)" in said and b"Traceback" not in said
        assert process.wait(120) == 1


@pytest.mark.corpus
async def test_every_screen_opens_on_real_sessions(corpus, open_path):
    for path in sorted(corpus.rglob("*.jsonl"))[3::24]:
        async with driving(open_path(path), (80, 24)) as app:
            for keys in ("c 2 z 3 4 1 end enter", "A down enter", "r n c", "h", "M"):
                await app.press(*keys.split())
                while len(app.app.screen_stack) > 1:
                    await app.press("escape")
                await app.press(*["escape"] * 3)
