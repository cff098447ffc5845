"""What the person adds to a plan in the real client reaches the checkpoint."""

import json
import re
import time

import pytest

from tests.support.rig import Terminal, reply, text, tool
from tests.support.tmux import wait_until

pytestmark = pytest.mark.client

PLAN, ADDED = "1. Weigh the pears.\n", "Never bin plums."


def press_until(terminal, key, shown):
    """A dialog takes no key in its first moments."""
    wait_until(lambda: shown in terminal.screen() or terminal.press(key) or time.sleep(2), terminal.screen)


def has_finished(path):
    return "Finished" in path.read_text()


@pytest.mark.parametrize("starts_afresh", [False, True])
def test_a_plan_that_was_edited_before_approval(starts_afresh, rig, cli):
    (rig.cfg / "settings.json").write_text(json.dumps({"showClearContextOnPlanAccept": starts_afresh}))
    (editor := rig.root / "editor").write_text(f'#!/bin/sh\ngrep -q plums "$1" || echo "{ADDED}" >> "$1"\n')
    editor.chmod(0o755)
    rig.script(reply(text("Thought.")))
    with Terminal(rig, "Think first.", mode="plan", env={"EDITOR": str(editor)}) as terminal:
        terminal.wait_for("Thought")
        plan_file = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", json.dumps(rig.requests))[0]
        rig.script(reply(tool("Write", file_path=plan_file, content=PLAN)), reply(tool("ExitPlanMode")))
        rig.script(reply(text("Finished.")))
        terminal.say("Now plan it.")
        terminal.wait_for("Would you like to proceed")
        press_until(terminal, "C-g", ADDED)
        press_until(terminal, "Enter", "Finished")
        session = wait_until(lambda: next(filter(has_finished, rig.sessions.glob("*.jsonl")), None))
    draft = cli("draft", session, "--keep-rounds", "0").stdout
    assert f"{PLAN}{ADDED}\n```" in draft
    assert re.search(f"```user\n[^`]*{ADDED}\n```", draft)
