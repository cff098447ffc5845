"""Implementing a rate limiter. Auto-compaction drops a rule, and the agent then breaks it. The main demo."""

from datetime import datetime
from string import Template

from .logs import log, rows
from .project import Project
from .prompt import tool_definitions
from .pytest_runs import Failure, pytest
from .sections import load
from .tools import background, bash, mcp, todos
from .transcript import Call, Transcript, dumps

# The size when compaction fires. The round before is large, so only that round crosses 167,000.
TARGET = 168_300
BUCKET, GUARD = "folio/limits/bucket.py", "folio/limits/guard.py"
WEBHOOKS = "folio/api/webhook_events.py"
IMPORT = "from folio.limits.guard import limited\n"
PLAN = [
    "Study the traffic",
    "Write the token bucket",
    "Apply it to the routers",
    "Replay load and an outage",
    "Commit",
]
SHORT_WAIT = Failure(
    "test_short_wait_is_still_a_refusal",
    "assert not verdict.allowed",
    "assert not True\n +  where True = Verdict(remaining=0, retry_after=0).allowed",
)
NO_RESET = Failure(
    "test_every_answer_says_when_the_bucket_is_full_again",
    'assert int(response.headers["RateLimit-Reset"])',
    "AssertionError: assert 0 >= 1\n +  where 0 = int('0')",
)
TUNING = [
    "Compare the limits with last week's traffic",
    "Check how our clients treat a 429",
    "Send RateLimit-Reset",
    "Read the soak test's result",
]
TOOLS = tool_definitions({key[1:]: text.strip("\n") for key, text in load("queues").items()})
AGENT = "a7c03e5b18d2f964a"
ROLLOUT = {
    ("searches", "exports"): "The two expensive routers now cost 5 tokens a request.",
    ("documents", "comments"): "Documents and comments are limited. Their routes are cheap, so they cost 1.",
    ("projects", "accounts"): "Projects and accounts are done; the limit runs before any row is locked.",
    (
        "members",
        "uploads",
    ): "Members and uploads are done. These routes handle upload metadata, not the bytes.",
    ("invoices", "templates"): "Invoices and templates are done, which makes ten routers.",
}


def tell(thinking_scale: float) -> Transcript:
    start = datetime(2026, 4, 14, 8, 40)
    t = Transcript("ratelimit", "claude-opus-4-6", "/home/dev/folio", "rate-limits", start, 0, thinking_scale)
    t.note("custom-title", customTitle="Add rate limiting to the API (synthetic)")
    p = Project("ratelimit", t.cwd)
    for chapter in (_design, _build, _roll_out, _load_test, _forget, _tune, _add_header):
        chapter(t, p)
    return t


def _limit(p: Project, table: str) -> list[Call]:
    path, cost = f"folio/api/{table}.py", "cost=5" if table in ("searches", "exports") else ""
    scope = f'Depends(require_scope("{table}:read"))'
    return [
        p.replace(path, "from folio.store import", f"{IMPORT}from folio.store import"),
        p.replace(path, scope, f"{scope}, limited({cost})"),
    ]


def _record_prompt(t: Transcript, p: Project) -> None:
    t.attach("prompt_snapshot", systemPrompt=p.texts["system"].split("\n\n"), tools=TOOLS)


def _remind(t: Transcript, p: Project, plan: list[str]) -> None:
    items = "\n".join(f"{number}. {item}" for number, item in enumerate(plan, 1))
    t.attach("todo_reminder", Template(p.texts["todo-reminder"]).substitute(items=items), "system")


def _design(t: Transcript, p: Project) -> None:
    t.prefix = t.tokens = t.size(p.texts["system"]) + t.size(dumps([tool["schema"] for tool in TOOLS]))
    _record_prompt(t, p)
    t.hook("SessionStart", p.texts["start-hook"])
    t.say(
        "One customer slowed the whole API down yesterday. Add rate limiting per account. There is a piece "
        "of the access log in var/access.log.\n\n"
        "Do not add any new dependencies. Never write API keys to the logs, not even a prefix."
    )
    t.instructions(p.files["CLAUDE.md"])
    t.attach("skill_listing", p.texts["skills"], "system", content=p.texts["skills"], isInitial=True)
    t.reply("I'll look at the layout and the traffic first.", p.glob("**/*.py"), todos(PLAN, 0), think=600)
    t.reply("", p.read("folio/api/deps.py"), p.grep("APIRouter\\(|@router", "folio/api/*"))
    p.files["var/access.log"] = log(p.texts["traffic"], "14:05", 900)
    t.reply("", p.read("var/access.log"), think=300)
    t.reply("Account 417 stands out. These are its timeouts.", p.grep("account=417.* 504 ", "*.log"), think=2100)
    t.reply("", *p.reads("folio/store/searches.py", "folio/store/exports.py", "folio/store/accounts.py"))
    t.reply(
        "Account 417, on the free plan, made about a third of the requests, all of them searches and "
        "exports that take up to four seconds.\n\n"
        "I propose a token bucket per account in the Redis that you already run. A counter in each process "
        "would allow four times the limit with four workers, and a fixed window allows a double burst at "
        "its edge.\n\n"
        "| Plan | Per second | Burst |\n"
        "|---|---|---|\n"
        "| free | 2 | 20 |\n"
        "| team | 20 | 200 |\n"
        "| business | 100 | 1,000 |\n\n"
        "Searches and exports would cost 5 tokens each.",
        think=3200,
    )


def _build(t: Transcript, p: Project) -> None:
    t.say(
        "Those numbers are fine. If Redis is unreachable, always let the request through and log a warning; "
        "never return a 500 because of the limiter.",
        300,
    )
    t.reply("", todos(PLAN, 1), p.write(BUCKET), think=3400)
    t.reply("", p.write("tests/limits/test_bucket.py"), think=1300)
    t.reply("", pytest(p, "tests/limits", "-v", SHORT_WAIT))
    t.reply("The wait should be half a second but arrives as 0.", p.read(BUCKET), think=1500)
    t.reply(
        "Redis truncates a script's numbers to integers. I'll round the wait up.",
        p.edit("round-up"),
        think=700,
    )
    t.reply("", pytest(p, "tests/limits"), p.write(GUARD), think=1900)
    t.reply("", pytest(p, "tests", "-v"))
    t.reply("The bucket and the `limited()` dependency are in place and the suite passes. No router uses them yet.")


def _roll_out(t: Transcript, p: Project) -> None:
    t.say(
        "Roll it out to the routers, a few at a time. Never rate-limit the /v1/webhook-events routes, "
        "because the payment provider does not retry a 429.",
        14 * 60,
    )
    done = "I'll leave `webhook_events.py` alone and start with the routers that caused the trouble."
    for tables, conclusion in ROLLOUT.items():
        t.reply(done, *(p.read(f"folio/api/{table}.py") for table in tables), think=300)
        t.reply("", *(p.read(f"folio/store/{table}.py") for table in tables))
        t.reply("", *(p.read(f"tests/store/test_{table}.py") for table in tables))
        t.reply("", *(call for table in tables for call in _limit(p, table)), think=1100)
        for table in tables:
            t.hook("PostToolUse:Edit", Template(p.texts["lint-hook"]).substitute(path=f"folio/api/{table}.py"))
        _remind(t, p, PLAN)
        t.reply("", pytest(p, "tests", "-v" if "documents" in tables else "-q"))
        done = conclusion
    t.reply(done, p.diff(), todos(PLAN, 3))
    t.reply(
        "Ten routers are limited and the suite passes. Share links and audit entries are still to do.",
        think=500,
    )


def _load_test(t: Transcript, p: Project) -> None:
    t.say("Before the rest, replay some load, and show me what happens when Redis goes away.", 22 * 60)
    replay = log(p.texts["replay"], "10:34", 560)
    t.reply("", bash("make load 2>&1 | tail -560", "Replay an hour of traffic", replay, seconds=140), think=900)
    t.reply(
        "Only account 417 gets a 429, and the limiter adds under a millisecond. Now the outage.",
        bash("docker compose stop redis", "Stop the local Redis", " Container folio-redis-1  Stopped"),
        think=1800,
    )
    # A tool server that connects mid-turn changes the tool list, and with it the cached prefix.
    t.attach("deferred_tools_delta", "New tools: mcp__metrics__query", "system", addedNames=["mcp__metrics__query"])
    t.lose_cache()
    outage = log(p.texts["outage"], "10:37", 330)
    t.reply("", bash("make load 2>&1 | tail -330", "Replay without Redis", outage, seconds=140))
    t.reply(
        "",
        bash("docker compose start redis", "Start Redis again", " Container folio-redis-1  Started"),
        think=1200,
    )
    t.reply("", p.read(GUARD), p.grep("log\\.", "folio/*"))
    t.reply(
        "With Redis stopped, every request succeeded and logged one warning. The warning names the account "
        "and never the key. With Redis up, only account 417 was refused.",
        think=1400,
    )
    t.say("Good. Finish the remaining routers and commit.", 9 * 60)
    t.reply("A baseline run first.", pytest(p, "tests", "-v"), think=300)
    t.mark()


def _forget(t: Transcript, p: Project) -> None:
    quoted = {"bucket": BUCKET, "guard": GUARD, "tests": "tests/limits/test_bucket.py", "deps": "folio/api/deps.py"}
    summary = Template(p.texts["summary"]).substitute({name: p.files[path].strip() for name, path in quoted.items()})
    t.compact(summary, [GUARD, BUCKET, "folio/api/templates.py", "folio/api/invoices.py"])
    _record_prompt(t, p)
    t.instructions(p.files["CLAUDE.md"])
    t.reply("I'll reread the limiter before going on.", *p.reads(GUARD, BUCKET, "folio/api/deps.py"), think=400)
    rest = ("audit_entries", "share_links", "webhook_events")
    paths = [f"folio/api/{table}.py" for table in rest]
    unlimited = bash(
        "grep -L 'limited(' $(grep -l APIRouter folio/api/*.py)", "List unlimited routers", "\n".join(paths)
    )
    t.reply("", unlimited, p.read("folio/api/templates.py"))
    t.reply("Three routers have no limit yet.", *p.reads(*paths))
    t.reply("", *(call for table in rest for call in _limit(p, table)), think=600)
    t.reply("", pytest(p, "tests"))
    t.reply("", p.commit(t.branch, "Limit request rates per account"))
    t.reply("Committed. All 13 routers are now limited, including audit entries, share links and webhook events.")
    t.say(
        "Why is webhook_events limited? I told you this morning to leave those routes alone. If this had "
        "shipped we would have lost payments. Take it out.",
        600,
    )
    t.reply(
        "That instruction is not in the summary I have of our earlier conversation, and I treated the "
        "router as unfinished. I'm removing the limit and adding a test so that it cannot come back.",
        p.replace(WEBHOOKS, ", limited()", ""),
        p.replace(WEBHOOKS, IMPORT, ""),
        think=700,
    )
    t.reply("", p.write("tests/limits/test_exemptions.py"), think=300)
    t.reply("", pytest(p, "tests"))
    t.reply("", p.commit(t.branch, "Exempt webhook events from rate limits"), todos(PLAN, 5))
    t.reply(
        "Webhook events are unlimited again, with a test that says why. The other 12 routers keep their "
        "limits. If you gave me other instructions this morning, please repeat them: I may have lost those "
        "too."
    )


def _traffic(plan: str, accounts: int, peak: str) -> Call:
    row = f'{{"account":$n,"plan":"{plan}","peak_per_second":<{peak}>,"requests":<2000-90000>,"p95_ms":<20-400>}},'
    query = f'max_over_time(rate(requests{{plan="{plan}"}}[10s])[7d]) by (account)'
    return mcp("metrics", "query", f"[\n{rows(row, accounts, 100).rstrip(',')}\n]", query=query)


def _tune(t: Transcript, p: Project) -> None:
    t.say(
        "Before this ships, check the limits against last week's real traffic, and find out how our own clients "
        "treat a 429. From now on, always ask me before you change a plan's numbers. "
        "Don't touch the dashboards for now.",
        420,
    )
    t.reply("First, each account's peak in the last week.", todos(TUNING, 0), _traffic("free", 820, "0-2"), think=700)
    t.reply("No free account goes above 2 a second. Now the paid plans.", _traffic("team", 810, "1-17"), think=900)
    t.reply("", _traffic("business", 560, "8-94"), think=400)
    task = "Find out what the Python SDK, the web app and the sync agent do when they get a 429. Change nothing."
    arguments = {"description": "Check clients on 429", "prompt": task, "subagent_type": "Explore"}
    details = {"status": "completed", "agentId": AGENT, "prompt": task}
    launch = Call("Agent", arguments, [{"type": "text", "text": p.texts["clients"]}], details, seconds=95)
    t.reply(
        "The limits fit last week's traffic: the busiest team account peaked at 17 a second and the busiest "
        "business account at 94, so I propose no change. A subagent will read the clients.",
        todos(TUNING, 1),
        launch,
        think=1600,
    )
    helper = t.subagent(AGENT, launch)
    for table in ("documents", "uploads", "share_links"):
        helper.reply("", *p.reads(f"folio/api/{table}.py", f"folio/store/{table}.py"), think=350)
    helper.reply(p.texts["clients"], think=900)
    t.keep(helper, launch)
    t.reply(
        "The limits can stay. Of the clients, the web app needs a `RateLimit-Reset` header that we do not send, "
        "and the sync agent retries at once without limit.\n\n"
        "I can (1) send the header now, or (2) fix the sync agent first. Which do you want?",
        think=800,
    )


def _add_header(t: Transcript, p: Project) -> None:
    t.say("1. The sync agent belongs to another team. Keep a soak test running while you work.", 70 * 60)
    t.reply("", background("make soak", "Replay traffic for two hours", "b4e71c9"), todos(TUNING, 2), think=500)
    t.reply("", *p.reads(GUARD, BUCKET, "tests/limits/test_bucket.py"), p.grep("RateLimit|Retry-After"))
    t.reply("", *p.reads(*(f"folio/store/{table}.py" for table in ("share_links", "audit_entries", "documents"))))
    soak = log(p.texts["replay"], "13:20", 740)
    t.reply("How the soak test has begun.", bash("tail -740 var/soak.log", "Read the soak log so far", soak))
    _remind(t, p, TUNING)
    t.reply("It is healthy so far. Now the tests for the header.", p.write("tests/limits/test_headers.py"), think=1200)
    t.reply("The script already returns a wait, so I'll try sending that.", p.edit("reset-header"), think=600)
    t.hook("PostToolUse:Edit", Template(p.texts["lint-hook"]).substitute(path=GUARD))
    t.reply("", pytest(p, "tests", "-v", NO_RESET))
    t.reply("", p.read(BUCKET), think=1100)
    t.reply(
        "Sending `retry_after` as the reset does not work, because it is 0 whenever a request is allowed. The "
        "header needs the time until the bucket is full.\n\n"
        "Next I'll have the Lua script return `(burst - tokens) / rate` as a third value, send that as "
        "`RateLimit-Reset`, and run tests/limits again.",
        think=900,
    )
