"""Implementing a rate limiter. Auto-compaction drops a rule, and the agent then breaks it."""

from datetime import datetime

from .logs import log
from .project import Project
from .pytest_runs import Failure, pytest
from .tools import bash, todos
from .transcript import Call, Transcript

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
    t = Transcript("ratelimit", "claude-opus-4-6", "/home/dev/folio", "rate-limits", start, 29_300, thinking_scale)
    t.note("custom-title", customTitle="Add rate limiting to the API (synthetic)")
    p = Project("ratelimit", t.cwd)
    for chapter in (_design, _build, _roll_out, _load_test, _forget):
        chapter(t, p)
    return t


def _limit(p: Project, table: str) -> list[Call]:
    path, cost = f"folio/api/{table}.py", "cost=5" if table in ("searches", "exports") else ""
    scope = f'Depends(require_scope("{table}:read"))'
    return [
        p.replace(path, "from folio.store import", f"{IMPORT}from folio.store import"),
        p.replace(path, scope, f"{scope}, limited({cost})"),
    ]


def _design(t: Transcript, p: Project) -> None:
    t.say(
        "One customer slowed the whole API down yesterday. Add rate limiting per account. There is a piece "
        "of the access log in var/access.log.\n\n"
        "Do not add any new dependencies. Never write API keys to the logs, not even a prefix."
    )
    t.instructions(p.files["CLAUDE.md"])
    t.reply("I'll look at the layout and the traffic first.", p.glob("**/*.py"), todos(PLAN, 0), think=600)
    t.reply("", p.read("folio/api/deps.py"), p.grep("APIRouter\\(|@router", "folio/api/*"))
    p.files["var/access.log"] = log(p.texts["traffic"], "14:05", 640)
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
        75 * 60,
    )
    done = "I'll leave `webhook_events.py` alone and start with the routers that caused the trouble."
    for tables, conclusion in ROLLOUT.items():
        t.reply(done, *(p.read(f"folio/api/{table}.py") for table in tables), think=300)
        t.reply("", *(p.read(f"folio/store/{table}.py") for table in tables))
        t.reply("", *(p.read(f"tests/store/test_{table}.py") for table in tables))
        t.reply("", *(call for table in tables for call in _limit(p, table)), think=1100)
        t.reply("", pytest(p, "tests", "-v" if "documents" in tables else "-q"))
        done = conclusion
    t.reply(done, p.diff(), todos(PLAN, 3))
    t.reply(
        "Ten routers are limited and the suite passes. Share links and audit entries are still to do.",
        think=500,
    )


def _load_test(t: Transcript, p: Project) -> None:
    t.say("Before the rest, replay some load, and show me what happens when Redis goes away.", 130 * 60)
    replay = log(p.texts["replay"], "12:34", 290)
    t.reply("", bash("make load 2>&1 | tail -290", "Replay an hour of traffic", replay, seconds=140), think=900)
    t.reply(
        "Only account 417 gets a 429, and the limiter adds under a millisecond. Now the outage.",
        bash("docker compose stop redis", "Stop the local Redis", " Container folio-redis-1  Stopped"),
        think=1800,
    )
    # A tool server that connects mid-turn changes the tool list, and with it the cached prefix.
    t.attach("deferred_tools_delta", "New tools: mcp__metrics__query", "system", addedNames=["mcp__metrics__query"])
    t.lose_cache()
    outage = log(p.texts["outage"], "12:37", 140)
    t.reply("", bash("make load 2>&1 | tail -140", "Replay without Redis", outage, seconds=140))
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
    t.say("Good. Finish the remaining routers and commit.", 68 * 60)
    t.reply("A baseline run first.", pytest(p, "tests", "-v"), think=300)
    t.mark()


def _forget(t: Transcript, p: Project) -> None:
    t.compact(p.texts["summary"], [GUARD, BUCKET, "folio/api/templates.py", "folio/api/invoices.py"])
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
