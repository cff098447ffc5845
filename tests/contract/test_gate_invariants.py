"""What the gate hands over is what it showed, holds all that was typed, and no secret: for every agent's sessions.

The client is played here. Each agent's own tests check its translation against the real one.
"""

import pytest

from ctxvet.agents.gate import Attendance, Gate, Question
from ctxvet.checkpoint.entries import OLDER
from ctxvet.session import marks
from ctxvet.store.mailbox import Presence
from ctxvet.text import printable
from ctxvet.workflow import holds
from ctxvet.workflow.gate.answers import Answerer
from tests.support import invariants
from tests.support.builder import filler

pytestmark = pytest.mark.parametrize("seed", range(4))

KEY = "sk-ant-api03-" + "Zq7x" * 12


class PlainGate(Gate):
    """Hands over each message as text, with whether ctxvet wrote it."""

    install = uninstall = installation = None

    def translate(self, question, change):
        parts = [part for part in change.after if part.item.recorded or part.text is not None]
        return [(part.text is not None, part.text or change.read(part.item).text) for part in parts]


class Client:
    def __init__(self, opened, typed):
        self.opened, self.typed, workspace = opened, typed, opened.workspace
        self.answerer = Answerer(PlainGate(opened.agent, workspace.data, workspace.data))
        self.before = "\n".join(opened.body(item).text for item in opened.snapshot.session.items if item.recorded)
        holds.mailbox_of(opened).put_presence(Presence(str(opened.ref)))

    def ask(self, event, **fields):
        question = Question(event=event, session=str(self.opened.ref), **{"trigger": "auto"} | fields)
        return self.answerer.answer(self.opened.workspace, question)


@pytest.fixture
def client(seed, new_script, cli, open_path):
    other = new_script(2)
    other.prompt("Never touch the other task.")
    other.say("I will not.")
    cli("memory", other.save(), "--pin", "A pin of the other task.")
    script = new_script()
    script.prompt("Look at the deployment.")
    script.run(f"deploy --token {KEY}", f"ANTHROPIC_API_KEY={KEY}")
    typed = invariants.tell_at_random(script, seed, compacts=False)
    for number in range(40):
        script.read(f"/home/dev/app/more{number}.py", filler(150, f"more{number}"))
    return Client(open_path(script.save()), typed)


def sent_and_inserted(answer):
    assert answer.action == "replace"
    sent = "\n".join(text for _, text in answer.context)
    inserted = "\n".join(text for is_ours, text in answer.context if is_ours)
    assert "other task" not in sent and KEY not in inserted
    return sent, inserted


def test_a_checkpoint_that_is_approved_in_the_client_sends_what_it_showed(client):
    dialog = client.ask("summary", text="<summary>\n## Next Steps\n- Weigh the pears.\n</summary>").dialog
    sent, _ = sent_and_inserted(client.ask("choice", choice="approve"))
    invariants.assert_sent_as_shown(dialog.document, printable(client.before), printable(sent))
    named = [line.partition(": ")[2] for line in dialog.lines if line.startswith("Left out")]
    invariants.assert_typed_is_sent_or_named(client.typed, sent, named)


@pytest.mark.parametrize("choice", ["fold", "timeout"])
def test_a_fold_sends_all_that_was_typed_and_inserts_only_its_lines(client, choice):
    answer = client.ask("choice", choice=choice)
    sent, _ = sent_and_inserted(answer)
    invariants.assert_typed_is_sent_or_named(client.typed, sent, [])
    assert all(text.startswith((marks.FOLD, "[")) for is_ours, text in answer.context if is_ours)


@pytest.mark.parametrize("limit", [None, 600])
def test_beside_the_clients_own_summary_all_that_was_typed_is_sent_or_said_to_be_left_out(client, limit):
    answer = client.ask("compact", trigger="manual", attendance=Attendance.HEADLESS, max_addition=limit)
    added = answer.addition
    assert answer.action == "native" and "other task" not in added and KEY not in added
    assert len(added) <= (limit or len(added))
    if "Older messages did not fit" not in added and OLDER not in added:
        invariants.assert_typed_is_sent_or_named(short_ones(client.typed), added, [])


def short_ones(typed):
    """An over-long paste is cut, with a note where the rest is."""
    return [message for message in typed if len(message) < 500]
