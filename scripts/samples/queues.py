"""Research on a model with a large window: many web pages, a subagent and a recorded prompt."""

from datetime import datetime

from .logs import log
from .pages import PRODUCTS, TITLES, page, url
from .project import Project
from .prompt import tool_definitions
from .tools import todos, web_fetch, web_search
from .transcript import Call, Transcript, dumps

TARGET = 190_000
AGENT = "a5d1c7e09b3f42a68"
PLAN = [
    "Measure today's jobs",
    "Read up on each candidate",
    "Compare performance and upkeep",
    "Write the decision",
]
QUESTIONS = {
    "delivery": "What is guaranteed, and can enqueueing join a database transaction?",
    "configuration": "What does it need to run, and how long can a job be delayed?",
    "benchmarks": "Throughput and latency with small payloads",
    "changelog": "Breaking changes and upgrade steps",
    "issues": "Known problems that lose or stall messages",
}
FINDINGS = {
    "Spoolpg": (
        "Spoolpg enqueues inside our own transaction and delays jobs without limit. Its workers need a "
        "direct database connection."
    ),
    "Ferrybus": ("Ferrybus needs three nodes and an outbox table, and keeps delayed messages on a single node."),
    "Tapelog": ("Tapelog is a log, not a job queue: it has no delays, and one failing job holds up its partition."),
    "Skyhopper": ("Skyhopper stores dead letters in the US, which breaks the EU rule, and delays stop at 12 hours."),
}
COMPARISONS = {
    "benchmarks": (
        "All four are fast enough by their makers' figures. The slowest, Spoolpg, does over 2,000 small "
        "jobs a second with 32 workers and batches of 10."
    ),
    "changelog": (
        "Spoolpg fixed its table bloat in version 3. Ferrybus needs a full stop to upgrade. Skyhopper has "
        "no date for EU dead letters."
    ),
    "issues": (
        "Ferrybus can lose delayed messages when a node is replaced, which rules it out for reminders. "
        "Spoolpg slows down behind long transactions."
    ),
}


def tell(thinking_scale: float) -> Transcript:
    start = datetime(2026, 12, 8, 13, 5)
    t = Transcript("queues", "claude-opus-5-6", "/home/dev/lodge", "main", start, 0, thinking_scale)
    t.note("custom-title", customTitle="Choose a job queue (synthetic)")
    p = Project("queues", t.cwd)
    for chapter in (_survey, _read_up, _compare):
        chapter(t, p)
    return t


def _fetch(p: Project, product: str, topic: str) -> Call:
    return web_fetch(url(product, topic), QUESTIONS[topic], page(p.texts, product, topic))


def _search(query: str, products: list[str], topics: list[str]) -> Call:
    hits = [{"title": f"{name}: {TITLES[topic]}", "url": url(name, topic)} for name in products for topic in topics]
    return web_search(query, hits)


def _survey(t: Transcript, p: Project) -> None:
    system, tools = p.texts["system"].split("\n\n"), tool_definitions(p.texts)
    t.prefix = t.tokens = t.size(p.texts["system"]) + t.size(dumps([tool["schema"] for tool in tools]))
    t.say(
        "We lose background jobs on every deploy. Research which job queue we should move to and write it "
        "up as a decision record. We peak at about 130 jobs a second, and reminders are scheduled weeks "
        "ahead.\n\n"
        "This is research only, so do not change any code. Guest data must never leave the EU."
    )
    t.attach("prompt_snapshot", systemPrompt=system)
    t.reply("First, how jobs run today.", p.grep("enqueue|ThreadPool"), todos(PLAN, 0), think=700)
    t.attach("prompt_snapshot", systemPrompt=system, tools=tools)
    p.files["var/jobs.log"] = log(p.texts["traffic"], "08:02", 560, p.texts["restart"])
    t.reply("", *p.reads("lodge/jobs/runner.py", "lodge/stays.py"), p.glob("var/*"))
    t.reply("", p.read("var/jobs.log"), think=400)
    t.reply(
        "The restart in this log dropped 37 waiting jobs and cut off 8. Now the candidates.",
        _search("durable job queue python delayed jobs at least once", list(PRODUCTS), ["delivery"]),
        todos(PLAN, 1),
        think=1500,
    )


def _read_up(t: Transcript, p: Project) -> None:
    task = (
        "Read lodge/jobs/handlers.py and what it calls. Say for each handler what happens if it runs twice. "
        "Change nothing."
    )
    arguments = {"description": "Audit job handlers", "prompt": task, "subagent_type": "Explore"}
    details = {"isAsync": True, "status": "async_launched", "agentId": AGENT, "prompt": task}
    launch = Call("Agent", arguments, [{"type": "text", "text": f"Agent started.\nagentId: {AGENT}"}], details)
    t.reply(
        "A durable queue can run a job twice. A subagent will check our handlers while I read.",
        launch,
        think=900,
    )
    _audit(t, p, launch)
    finding = ""
    for product in PRODUCTS:
        t.reply(
            finding,
            _search(f"{product} delivery guarantees delayed jobs", [product], list(TITLES)),
            think=1100,
        )
        t.reply("", _fetch(p, product, "delivery"))
        t.reply("", _fetch(p, product, "configuration"), think=800)
        finding = FINDINGS[product]
    t.reply(f"{finding}\n\nSpoolpg leads so far. I'm waiting for the audit of the handlers.", think=2200)
    t.user(
        f"<task-notification>\n<task-id>{AGENT}</task-id>\n<tool-use-id>{launch.id}</tool-use-id>\n"
        f"<status>completed</status>\n<result>{p.texts['audit']}</result>\n</task-notification>",
        origin={"kind": "task-notification"},
    )
    t.reply("The payout finding is serious enough to check myself.", p.read("lodge/jobs/handlers.py"), think=600)
    t.reply(
        "Confirmed: with any of these queues, a repeated `send_payout` would pay a host twice. That has to "
        "be fixed before we move."
    )


def _audit(parent: Transcript, p: Project, launch: Call) -> None:
    t = parent.subagent(AGENT, launch)
    t.reply("", p.read("lodge/jobs/handlers.py"), p.grep("enqueue\\(", context=3))
    for table in ("invoices", "reminders", "payouts"):
        t.reply("", *p.reads(f"lodge/store/{table}.py", f"tests/store/test_{table}.py"), think=350)
    t.reply(p.texts["audit"], think=1200)
    parent.keep(t, launch)


def _compare(t: Transcript, p: Project) -> None:
    t.say(
        "Compare performance and upkeep too, for all four. Always give the URL for a claim, and mark vendor "
        "figures as such.",
        540,
    )
    finding = ""
    for topic, comparison in COMPARISONS.items():
        first, second, *others = (_fetch(p, product, topic) for product in PRODUCTS)
        t.reply(finding, first, second, think=1600)
        t.reply("", *others, think=700)
        finding = f"{comparison} Sources: " + ", ".join(url(product, topic) for product in PRODUCTS)
    t.reply(finding, todos(PLAN, 3), p.grep("_between\\(", "lodge/api/*"), think=1800)
    t.reply("", *p.reads(*(f"lodge/store/{table}.py" for table in ("reminders", "payouts", "bookings"))))
    t.reply("", p.write("docs/decisions/job-queue.md"), think=3600)
    t.reply(
        "I recommend Spoolpg; the record is in `docs/decisions/job-queue.md`. It alone enqueues in our "
        "transaction, holds reminders for weeks and keeps the data in our own database.\n\n"
        "Two things are open. `send_payout` and `send_reminder` must be safe to repeat before we switch. "
        "And the throughput is the vendor's figure (https://spoolpg.example.com/benchmarks), so we should "
        "measure it on our own server.",
        think=500,
    )
