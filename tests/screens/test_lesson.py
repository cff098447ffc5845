"""Every step of the lesson does what it says, on a small terminal and on a large one."""

import json
import re

import pytest

from ctxvet.sample_sessions import FOLDER, NAMES
from ctxvet.screens.lesson.facts import LONG_SAMPLE, SAMPLE
from ctxvet.screens.lesson.steps import STEPS
from ctxvet.screens.replay import ReplayScreen
from ctxvet.workflow.sessions.demo import Demo
from tests.support.driving import driving

LOST_RULE = "Never rate-limit the /v1/webhook-events routes"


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
        await self.app.until(lambda: re.sub(r" [{[]\S+$", "", step.text).split()[-1] in self.said)
        while isinstance(screen := self.app.app.screen, ReplayScreen) and screen.playback.playing:
            screen.tick()
        await self.app.settle()


def recorded_usage(sample=SAMPLE):
    records = map(json.loads, (FOLDER / f"{sample}.jsonl").read_bytes().splitlines())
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
    await learner.sees("of 200,000", "auto-compact")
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
    await learner.sees(f"{sent(recorded_usage()[47]):,} of", "var/access.log")
    await learner.go_on("Layer 1: clear old results")
    await learner.sees("✂", "clears", learner.figure(r"pays (\S+)") + " fills the cache again")
    await learner.go_on("Layer 2: a summary")
    await learner.sees(
        "the recorded summary", f"The summary costs {learner.figure(r'writing it costs (~.[0-9.]+[0-9])')}"
    )
    await learner.go_on("Layer 3: session memory")
    await learner.sees("never flush it")


async def find_the_rule_and_approve(learner, demo):
    await learner.go_on("What a summary can lose")
    await learner.sees("Why is webhook_events")
    assert "It forgot" not in learner.said
    await learner.app.press("w", until="It forgot")
    await learner.sees(f"No close passage for: {LOST_RULE[:16]}")
    await learner.go_on("A checkpoint")
    await learner.sees(LOST_RULE[:16])
    await learner.app.press("a", "y", "enter", until="Approved. A new session")
    (result,) = (demo.folder / "approved").glob("*.jsonl")
    assert LOST_RULE in result.read_text(encoding="utf-8")


async def fold_a_long_session(learner):
    await learner.go_on("Why a long context is dear")
    await learner.sees("reading the cache")
    assert float(learner.figure(r"about \$(\S+) at the end")) > 3 * float(learner.figure(r"about \$(\S+) near"))
    await learner.go_on("A pause")
    (cold,) = (call for call in recorded_usage(LONG_SAMPLE)[1:] if not call["cache_read_input_tokens"])
    await learner.sees(f"sent {sent(cold):,} tokens", "It missed the cache")
    assert f"It cost ${(sent(cold) * 10 + cold['output_tokens'] * 25) / 1e6:.2f}" in learner.said
    await learner.go_on("The fold")
    await learner.app.ready()
    await learner.app.press("f", until="PREVIEW")
    after = learner.app.app.screen.state.preview.result.after
    assert float(learner.figure(r"to ~([\d.]+)k")) * 1000 == pytest.approx(after, rel=0.01)
    await learner.go_on("Recall")
    await learner.sees("lock timeout", "no longer in your")
    await learner.go_on("Folding when it pays")
    await learner.sees("recorded", "ctxvet", "$")
    await learner.go_on("Your own sessions")
    await learner.sees("at list prices")


@pytest.mark.parametrize("size", [(80, 24), (60, 30), (200, 60)])
async def test_every_step_does_what_it_says_and_nothing_of_the_persons_is_touched(size, home):
    with Demo() as demo:
        async with driving(demo.open("checkout"), size, demo) as app:
            learner = Learner(app)
            await learn_the_words(learner)
            await watch_it_fill_and_shrink(learner)
            await find_the_rule_and_approve(learner, demo)
            await fold_a_long_session(learner)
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
