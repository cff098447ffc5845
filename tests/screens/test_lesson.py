"""Every step of the lesson does what it says, on a small terminal and on a large one."""

import json
import re

import pytest

from ctxvet.sample_sessions import FOLDER, NAMES
from ctxvet.screens.lesson.facts import LOST_RULE, SAMPLE
from ctxvet.screens.lesson.steps import STEPS
from ctxvet.screens.replay import ReplayScreen
from ctxvet.workflow.sessions.demo import Demo
from tests.support.driving import driving


class Learner:
    """Reads the screen above the lesson's panel, and the figures in the panel."""

    def __init__(self, app):
        self.app = app

    @property
    def screen(self):
        return self.app.text.partition("Lesson ")[0]

    @property
    def said(self):
        return " ".join(self.app.text.partition("Lesson ")[2].replace("│", " ").split())

    def figure(self, pattern):
        return re.search(pattern, self.said)[1]

    async def sees(self, *texts):
        await self.app.until(
            lambda: all(text in " ".join(re.sub("[│▁-▇]", " ", self.screen).split()) for text in texts)
        )

    async def go_on(self, title, key="n"):
        await self.app.press(key, until=f": {title} ─")
        (step,) = (step for step in STEPS if step.title == title)
        await self.app.until(lambda: step.text.split()[-1] in self.said)
        while isinstance(screen := self.app.app.screen, ReplayScreen) and screen.playback.playing:
            screen.tick()
        await self.app.settle()


def recorded_usage():
    records = map(json.loads, (FOLDER / f"{SAMPLE}.jsonl").read_bytes().splitlines())
    return list({each["message"]["id"]: each["message"]["usage"] for each in records if "requestId" in each}.values())


def sent(usage):
    return usage["input_tokens"] + usage["cache_read_input_tokens"] + usage["cache_creation_input_tokens"]


async def learn_the_words(learner):
    usage = recorded_usage()
    await learner.go_on("Tokens", "t")
    assert learner.figure(r"the call sends ([\d,]+)") == f"{sent(usage[0]):,}"
    await learner.sees(f"{sent(usage[0]):,} of", "One customer")
    assert learner.app.app.screen.entry.item.title.startswith("One customer")
    await learner.go_on("The window")
    await learner.sees("of 200,000", "167k")
    await learner.app.press("right_square_bracket")
    await learner.sees(f"{sent(usage[1]):,} of")
    await learner.go_on("The cache")
    cached = sum(call["cache_read_input_tokens"] for call in usage) / sum(map(sent, usage))
    assert f"{len(usage)} calls" in learner.said and f"{cached:.0%} came from there" in learner.said
    # Opus 4.6 costs $5 for a million tokens: a tenth of that from the cache, and twice that to keep them an hour.
    saved = sum(4.5 * call["cache_read_input_tokens"] - 5 * call["cache_creation_input_tokens"] for call in usage)
    assert f"saved ~${saved / 1e6:.0f}." in learner.said
    await learner.sees("reading the cache")


async def watch_it_fill_and_shrink(learner):
    await learner.go_on("Watch it fill")
    await learner.sees("call 48 of", "WARNING")
    await learner.go_on("What filled it")
    await learner.sees(f"{sent(recorded_usage()[47]):,} of", "tool results", learner.figure(r"(\d+%) are tool"))
    await learner.go_on("First way: clear old results")
    await learner.sees("✂", "clears", learner.figure(r"pays (\S+)") + " fills the cache again")
    await learner.go_on("Second way: a summary")
    await learner.sees(
        "the recorded summary", f"The summary costs {learner.figure(r'writing it costs (~.[0-9.]+[0-9])')}"
    )
    await learner.go_on("Third way: session memory")
    await learner.sees("rules kept in memory")
    assert int(learner.figure(r"They cost ~(\d+) tokens")) > 0
    await learner.go_on("What it all costs")
    await learner.sees("claude-code", "controlled", "cost")


async def find_the_rule_and_approve(learner, demo):
    await learner.go_on("Find the lost rule")
    await learner.sees("✗ not verbatim rule Never rate-limit")
    await learner.app.press("s")
    await learner.sees("Primary Request and Intent")
    assert "That is it" not in learner.said
    await learner.app.press("escape", "down", "enter", until="That is it")
    await learner.sees(f"a few at a time. {LOST_RULE[:16]}")
    await learner.go_on("What that led to")
    await learner.sees("Why is webhook_events", "WARNING")
    await learner.go_on("Approve a checkpoint")
    await learner.app.press("down", "down", "down", "space")
    await learner.sees(f"□ drop {LOST_RULE[:16]}")
    await learner.app.press("space", "a", "y", "enter", until="Approved. A new session")
    (result,) = (demo.folder / "approved").glob("*.jsonl")
    assert LOST_RULE in result.read_text(encoding="utf-8")
    await learner.go_on("Your own sessions")
    await learner.sees("checkpoint", "✓")
    await learner.app.press("u", "y", until="Undone")
    await learner.app.press("enter")


@pytest.mark.parametrize("size", [(80, 24), (60, 30), (200, 60)])
async def test_every_step_does_what_it_says_and_nothing_of_the_persons_is_touched(size, home):
    with Demo() as demo:
        async with driving(demo.open("checkout"), size, demo) as app:
            learner = Learner(app)
            await learn_the_words(learner)
            await watch_it_fill_and_shrink(learner)
            await find_the_rule_and_approve(learner, demo)
            await app.press("n")
            assert "Lesson " not in app.text and len(app.app.screen_stack) == 1
    assert {path.name for path in home.glob("data/*")} <= {"prices.json"}  # a copy of the published prices


async def test_steps_can_be_rushed_and_taken_back():
    with Demo() as demo:
        async with driving(demo.open(NAMES[0]), (80, 24), demo) as app:
            await app.press("t", until="Lesson 1 of")
            app.send(*"nnnnnnnnnnnbb")
            await app.until("Lesson 10 of")
            await app.press("t", until="t lesson")


async def test_the_default_demo_holds_a_summary_and_can_play_as_a_growing_file():
    with Demo() as demo:
        async with driving(demo.open(NAMES[0]), demo=demo) as app:
            await app.until("▼")
            growing = demo.open(NAMES[0], live=True)
            items = len(growing.snapshot.entries)
            await app.until(lambda: len(growing.refresh().entries) > items + 2)
