"""Two things that hold for every approval, and random sessions to test them on. Any route can use these."""

import random

from ctxvet.checkpoint import document as doc
from ctxvet.session import marks
from tests.support.builder import filler
from tests.support.checkpointing import buried

_MESSAGES = (
    "Count the pears in crate {}.",
    "Never move crate {}.",
    "Look at this:\n```\n## Hard Constraints\n- crate {}\n```\n---",
    "שמור על \u2067ארגז {}\u2069 כמו שהוא",
    "把第{}箱搬走。\u2028然后称重。",
    "[ctxvet left out {} characters] is what it printed",
    "  indented {}\n\n\n- and a list\t",
)
_FRAME = (marks.CHECKPOINT, "All that was taken out can be recalled", "<!-- ctxvet 2")


def tell_at_random(script, seed, compacts=True):
    """Records a random piece of work. Returns each message that was typed."""
    pick, typed = random.Random(seed), []
    for turn in range(pick.randint(3, 8)):
        message = pick.choice(_MESSAGES).format(turn)
        typed.append(buried(message, seed=turn) if pick.random() < 0.15 else message)
        script.prompt(typed[-1])
        for step in range(pick.randint(2, 4)):
            path = f"/home/dev/app/part{turn}_{step}.py"
            script.read(path, filler(pick.choice((5, 150)), f"part{turn}"))
            if pick.random() < 0.3:
                script.edit(path, "old", f"new{turn}")
        script.run("pytest", f"{turn} passed", exit_code=pick.choice((0, 1)))
        script.say(f"Turn {turn} is done.")
        if compacts and pick.random() < 0.2:
            script.compact("Some crates were counted.")
    for number in range(12):
        script.read(f"/home/dev/app/last{number}.py", filler(150, f"last{number}"))
    script.say("That is all.")
    return typed


def edited_at_random(text, seed):
    """Returns a draft's text as a person might leave it: with some entries deleted, and one of their own."""
    pick = random.Random(seed)
    sections = {name: [one for one in found if pick.random() < 0.8] for name, found in doc.parse(text).items()}
    return doc.render(sections) + "\nThe scale is off by 40 g.\n"


def assert_sent_as_shown(shown, before, sent):
    """Nothing is sent but the draft, its fixed opening and what the context held, and all of the draft is sent."""
    known, lines = {*shown.split("\n"), *before.split("\n")}, set(sent.split("\n"))
    assert [line for line in lines - known if not line.startswith(_FRAME)] == []
    wrapping = (f"## {doc.RESTORED}", "````")
    assert [line for line in shown.split("\n") if line not in lines and not line.startswith(wrapping)] == []


def assert_typed_is_sent_or_named(typed, sent, left_out):
    """`left_out` holds what the review lists, each as the start of a message."""
    named = [" ".join(what.removesuffix("…").replace("\ufffd", "").split()) for what in left_out]
    for message in typed:
        opening = " ".join(message.replace("\u2067", "").replace("\u2069", "").split())
        assert message.strip() in sent or any(opening.startswith(what) for what in named), message[:200]
