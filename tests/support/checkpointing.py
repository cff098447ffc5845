"""What the checkpoint tests share: pastes to bury rules in, and the steps of a round."""

import json
import random

from ctxvet.checkpoint.draft import Draft, parse_draft
from ctxvet.workflow.compact.approve import approve_draft
from ctxvet.workflow.compact.drafting import Drafter
from ctxvet.workflow.sessions.open_session import OpenSession
from tests.support.builder import Builder


def log_lines(count, seed=1):
    pick = random.Random(seed)
    verbs = ("accepted", "queued", "served", "retried")
    return [
        f"2026-03-02 09:{i // 60 % 60:02}:{i % 60:02} INFO worker-{pick.randrange(9)} "
        f"{pick.choice(verbs)} request {pick.getrandbits(32):08x} in {pick.randrange(900)} ms"
        for i in range(count)
    ]


def buried(rule, lines=600, joint="\n", seed=1):
    log = log_lines(lines, seed)
    return joint.join(["Here is the log:", *log[: lines // 2], rule, *log[lines // 2 :], "What went wrong?"])


def working_session(*prompts, **options):
    session = Builder(**options)
    for prompt in prompts or ["Fix the rounding in the cart total."]:
        session.user(prompt)
        session.reads(3)
        session.reply("That part is done.")
    session.reads(6)
    session.reply("The work so far is finished.")
    return session


def drafter_for(opened):
    return Drafter(opened, opened.refresh())


def continuing(path, number):
    """A builder that goes on from the end of a transcript, and `append` to write what it gains."""
    records = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    last = next(record for record in reversed(records) if "uuid" in record and not record.get("isSidechain"))
    more = Builder(id=100 + number, cwd=last.get("cwd", ""))
    more.id, more.leaf = last["sessionId"], last["uuid"]
    return more


def append(path, more):
    gap = b"" if path.read_bytes().endswith(b"\n") else b"\n"
    with path.open("ab") as file:
        file.write(gap + more.text().encode())


def work_on(opened, number, *prompts):
    more = continuing(opened.path, number)
    for prompt in (*prompts, f"Go on with step {number}."):
        more.user(prompt)
        more.reads(2)
    more.tool("Edit", "ok", file_path=f"{more.cwd}/step{number}.py", new_string=f"def step{number}(): ...")
    more.reads(5)
    more.reply(f"Step {number} is done, because the handler in `step{number}.py` now rounds once.")
    append(opened.path, more)


def approved(opened, draft=None, edit=lambda text: text, **options):
    """Approve a draft by way of its file's text, and open the result."""
    draft = draft or drafter_for(opened).local()
    outcome = approve_draft(opened, parse_draft(Draft(draft.header, edit(draft.text)).render()), **options)
    return OpenSession.at_path(opened.workspace, outcome.path)


def context_text(opened):
    return "\n".join(opened.body(item).text for item in opened.refresh().session.items if item.recorded)
