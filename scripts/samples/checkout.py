"""Debugging flaky tests, up to the edge of auto-compaction."""

from datetime import datetime

from .logs import log, rows
from .project import Project
from .pytest_runs import Failure, pytest
from .tools import ask, bash, mcp, read_chart, skill, todos
from .transcript import Transcript

TARGET = 151_200
SERVICE = "shop/checkout/service.py"
TESTS = "tests/checkout/test_place_order.py"
RACE = "tests/checkout/test_race.py"
DOUBLE_SUBMIT = f"{TESTS}::test_double_submit_charges_once"
PLAN = [
    "Group the CI failures and reproduce each",
    "Fix the order-dependent tax failures",
    "Find out why a double submit charges twice",
    "Make the request key check atomic",
    "Run 200 repeats and the whole suite",
]
STALE_TAX = Failure(
    "test_total_includes_tax",
    "assert receipt.total_cents",
    "AssertionError: assert 2500 == 2700\n"
    " +  where 2500 = Receipt(order_id=1, status='paid', total_cents=2500, tax_cents=0).total_cents",
)
TWO_ORDERS = (
    "INFO     shop.checkout.service opened order=1 key=key-1 total=2500\n"
    "INFO     shop.checkout.service opened order=2 key=key-1 total=2500"
)
TWO_CHARGES = Failure(
    "test_double_submit_charges_once",
    "assert len(gateway.charges)",
    "AssertionError: assert 2 == 1\n +  where 2 = len([Charge(reference='order-1', amount_cents=2500), "
    "Charge(reference='order-2', amount_cents=2500)])",
    TWO_ORDERS,
)
FORCED = Failure(
    "test_simultaneous_requests_open_one_order",
    "assert len(order_ids)",
    "assert 2 == 1\n +  where 2 = len({1, 2})",
    TWO_ORDERS,
)
LEFTOVER_KEY = Failure(
    "test_decline_releases_stock",
    "assert service.place_order",
    "shop.errors.NotFound: order 1 not found",
    "INFO     shop.checkout.service replay key=key-1 order=1",
    "NotFound",
)
STUCK_DECLINE = Failure(
    "test_new_card_after_decline",
    'assert retried["status"]',
    "AssertionError: assert 'declined' == 'paid'\n  - paid\n  + declined",
    "INFO     shop.checkout.service opened order=1 key=web-1 total=1900\n"
    "WARNING  shop.checkout.service declined order=1 code=insufficient_funds\n"
    "INFO     shop.checkout.service replay key=web-1 order=1",
)


def tell(thinking_scale: float) -> Transcript:
    start = datetime(2026, 3, 10, 11, 24)
    t = Transcript("checkout", "claude-sonnet-4-6", "/home/dev/shop", "fix-flaky", start, 27_400, thinking_scale)
    t.note("custom-title", customTitle="Fix flaky checkout tests (synthetic)")
    p = Project("checkout", t.cwd)
    for chapter in (_triage, _fix_tax, _find_race, _force_race, _fix_race, _verify):
        chapter(t, p)
    return t


def _triage(t: Transcript, p: Project) -> None:
    t.say(
        "The checkout tests fail in about one CI run out of three and pass on a rerun. Find out why and fix "
        "it.\n\nNever fix a flaky test with sleeps, retries or skip marks. Don't change the signature of "
        "CheckoutService.place_order, because the mobile API calls it."
    )
    t.instructions(p.files["CLAUDE.md"])
    t.reply(
        "I'll start with the project's triage checklist.",
        skill("flaky-triage", t.cwd, p.texts["skill"]),
        think=180,
    )
    outcomes = '"passed"|"passed"|"passed"|"passed"|"failed","test":"test_total_includes_tax"'
    outcomes += '|"failed","test":"test_double_submit_charges_once"'
    runs = rows(f'{{"run":$n,"commit":"<#7>","seed":<1000-9999>,"seconds":<71-118>,"result":<{outcomes}>}},', 39, 2141)
    runs += (
        '\n{"run":2180,"commit":"e07b1c4","seed":4417,"seconds":88,"result":"failed","test":"test_total_includes_tax"}'
    )
    t.reply(
        "First, what fails in CI and how often.",
        mcp("ci", "list_runs", f"[\n{runs}\n]", branch="main", limit=40),
        p.glob("**/*.py"),
    )
    t.reply(
        "Only two tests ever fail: `test_total_includes_tax` and `test_double_submit_charges_once`. They "
        "never fail in the same run, so I'll treat them as two problems.",
        todos(PLAN, 0),
        think=420,
    )
    t.reply("", *p.reads(TESTS, "tests/conftest.py"))
    t.reply("", p.read(SERVICE))
    refusal = (
        'psycopg.OperationalError: connection failed: connection to server at "127.0.0.1", port 5433 '
        "failed: Connection refused\n"
        "psycopg_pool.PoolTimeout: couldn't get a connection after 30.00 sec\n"
        "9 errors in 31.02s"
    )
    t.reply(
        "",
        bash("uv run pytest tests/checkout -q --tb=line", "Run the checkout tests", refusal, 1, 31),
        think=510,
    )
    t.reply("The local database is down.", p.grep("DSN|5433", "*"))
    t.queue("Only run tests against the local database, never against staging.")
    started = " Container shop-db-1  Started\n Container shop-db-1  Healthy"
    t.reply(
        "Understood: local only.",
        bash("docker compose up -d --wait db", "Start the local database", started, 0, 6),
    )
    t.reply("", pytest(p, "tests", "-v"))
    t.reply(
        "All green in this order. Run 2180 failed with seed 4417, so I'll replay that.",
        pytest(p, "tests", "-v --randomly-seed=4417", STALE_TAX),
        think=240,
    )
    t.reply("", pytest(p, "tests", "-q --randomly-seed=4417", STALE_TAX))
    t.reply(
        "The same seed fails twice running. Now the test alone.",
        pytest(p, f"{TESTS}::{STALE_TAX.test}", "-q --count 50"),
    )


def _fix_tax(t: Transcript, p: Project) -> None:
    t.reply("It passes 50 times alone, so an earlier test leaves something behind.", todos(PLAN, 1), think=380)
    t.reply("", p.grep("tax"))
    t.reply("", *p.reads("tests/store/test_orders.py", "tests/store/test_carts.py"))
    t.reply("", *p.reads("shop/store/carts.py", "shop/store/cart_lines.py", "shop/store/coupons.py"), think=260)
    t.reply("The store layer keeps no state. That leaves pricing.", p.read("shop/checkout/pricing.py"))
    t.reply("", p.grep("lru_cache|cache_clear|^_[a-z_]+ = "), think=840)
    pair = f"uv run pytest -q -p no:randomly --tb=line {TESTS}::test_tax_holiday {TESTS}::{STALE_TAX.test}"
    t.reply(
        "`tax_basis_points` is cached for the life of the process. If `test_tax_holiday` is the first to "
        "price the north region, its 0% rate sticks. Those two tests alone should show it.",
        bash(
            pair,
            "Run the suspect pair",
            f".F\n{TESTS}:20: assert 2500 == 2700\n1 failed, 1 passed in 0.94s",
            1,
        ),
    )
    t.reply(
        "Confirmed. Clearing the cache in a fixture would hide a real bug: production also keeps the old "
        "rate after a settings reload. The cache only saves a dictionary lookup, so I'm removing it.",
        p.edit("uncache"),
        p.edit("unimport"),
        think=690,
    )
    t.reply("", p.edit("tax-test"))
    t.reply("", pytest(p, "tests", "-v --randomly-seed=4417"))
    t.reply("", p.diff())
    t.reply(
        "The first cause is fixed. `tax_basis_points` in `shop/checkout/pricing.py` was wrapped in "
        "`lru_cache`, so whichever test priced a region first fixed its rate for the rest of the run. I "
        "removed the cache and added `test_rate_change_applies_at_once`. Seed 4417 now passes.\n\n"
        "Shall I commit this before I start on the double submit?"
    )
    t.say("Yes, one commit per cause. Commit locally, but do not push until I have reviewed the diff.", 140)
    t.reply(
        "",
        bash(
            "uv run ruff check . && uv run mypy shop",
            "Lint",
            "All checks passed!\nSuccess: no issues found",
            0,
            9,
        ),
    )
    t.reply("", p.commit(t.branch, "Stop caching tax rates across settings reloads"))


def _find_race(t: Transcript, p: Project) -> None:
    t.reply("", todos(PLAN, 2))
    t.reply("", pytest(p, DOUBLE_SUBMIT, "-q --count 20"), think=210)
    t.reply(
        "Twenty runs prove little at this failure rate.",
        pytest(p, DOUBLE_SUBMIT, "-v --count 100", TWO_CHARGES),
    )
    t.reply(
        "One failure in 100 with no other test involved, so this one is timing. CI fails far more often; I "
        "want to see what is different there.",
        mcp(
            "ci",
            "download_artifacts",
            "Saved to .ci-artifacts/:\n  api.log\n  failures-by-day.png",
            job="nightly-load",
        ),
        think=560,
    )
    failures = [0, 0, 1, 0, 0, 0, 0, 1, 0, 6, 8, 7, 11, 9, 12, 10, 13, 11, 14, 12]
    t.reply("", read_chart(f"{t.cwd}/.ci-artifacts/failures-by-day.png", failures))
    history = (
        "e07b1c4 2026-03-09 Add spring sale coupon codes\n"
        "91d3a6e 2026-03-06 Raise the idle timeout to 120 s\n"
        "5be20f9 2026-03-03 Page refunds by id\n"
        "2c84d17 2026-02-27 Run four workers, in CI as in production\n"
        "a6f09b2 2026-02-24 Add a table for idempotency keys"
    )
    t.reply(
        "Failures jump eleven days ago and stay high.",
        bash("git log main --since=2026-02-23 --format='%h %as %s'", "List recent commits", history),
    )
    p.files[".ci-artifacts/api.log"] = log(p.texts["traffic"], "02:14", 640, p.texts["race"])
    t.reply(
        "That matches the move to four workers. Now the load test's log.",
        p.read(".ci-artifacts/api.log"),
        think=300,
    )
    t.reply("", p.grep("k-77d0e1|order-391[78]", "*.log"), think=1250)
    t.reply(
        "Requests a41f07 and c9e2b3 carry the same key. Both look it up, both find no row, and both open an order.",
        *p.reads(SERVICE, "shop/store/orders.py"),
    )
    t.reply(
        "",
        *p.reads("migrations/0003_orders.sql", "shop/checkout/gateway.py", "shop/store/payments.py"),
        think=720,
    )
    t.reply(
        "The second failure is a real bug, and the test is right to fail.\n\n"
        "- `place_order` looks for the request key and then inserts. Under READ COMMITTED, two transactions "
        "can both see no row.\n"
        "- `orders.request_key` has no unique index, so both inserts succeed.\n"
        "- The gateway deduplicates on `reference`, but we build that from the order id, which differs.\n\n"
        "Customers can be charged twice, and more easily since commit 2c84d17 moved to four workers. Have "
        "you had reports of that?",
        think=940,
    )


def _force_race(t: Transcript, p: Project) -> None:
    t.say(p.texts["paste"], 420)
    t.reply(
        "Consecutive ids, one cart, under 40 ms apart: that is this race. A unique index would be the "
        "obvious fix, but it needs a migration. I'll see what the schema already offers.",
        p.grep("PRIMARY KEY|UNIQUE|INDEX", "migrations/*"),
        think=880,
    )
    t.reply("", p.grep("FOR UPDATE|lock=True|advisory", "shop/*", context=1))
    t.reply("", p.read("migrations/0013_idempotency_keys.sql"), p.grep("idempotency"))
    t.reply("", *p.reads("shop/store/refunds.py", "shop/api/refunds.py"))
    psql = "docker compose exec db psql -U shop shop_test -Atc 'show default_transaction_isolation'"
    t.reply(
        "",
        bash(
            psql.replace("docker compose exec db ", ""),
            "Check isolation",
            "bash: psql: command not found",
            127,
        ),
    )
    t.reply("", bash(psql, "Check isolation inside the container", "read committed"))
    options = {
        "Use the idempotency_keys table": "Its primary key settles the race, and it needs no migration.",
        "Take an advisory lock": "No new rows, but it leaves no record of who won.",
        "Lock the cart row": "The smallest change, but it also blocks edits to the cart.",
    }
    question = "How should checkout claim a request key without a migration?"
    t.reply("", ask("Approach", question, options, "Use the idempotency_keys table"), think=1150)
    t.reply(
        "First a test that loses the race every time, using a barrier rather than a sleep.",
        p.write(RACE),
        think=1020,
    )
    t.reply("", p.edit("on-begin"))
    t.reply("", pytest(p, RACE, "-q", FORCED))
    statements = log(p.texts["statements"], "11:44", 90)
    t.reply(
        "It fails as predicted. I'll check in the statement log that no lock wait plays a part.",
        bash("docker compose logs db --no-log-prefix --tail 90", "Read the statement log", statements),
    )
    t.reply(
        "No lock waits and no deadlocks, only the unguarded check. "
        "`test_simultaneous_requests_open_one_order` now reproduces the double charge on every run. Next "
        "I'll claim the key in `idempotency_keys` under the scope `checkout`.",
        think=430,
    )


def _fix_race(t: Transcript, p: Project) -> None:
    t.say("Back from lunch. Go ahead with the fix.", 82 * 60)
    t.reply("", todos(PLAN, 3), think=160)
    t.reply("", p.read(SERVICE))
    t.reply("", *p.reads("shop/store/stock.py", "shop/store/reservations.py"), think=350)
    t.reply("", *p.reads("shop/api/carts.py", "shop/api/payments.py"))
    t.reply("", p.write("shop/store/idempotency.py"), think=1380)
    feedback = (
        "Never hold a database transaction open across the gateway call. It can take 30 seconds, and the "
        "stock rows would stay locked."
    )
    t.reply("Now `place_order`.", p.edit("one-transaction", feedback), think=610)
    t.reply(
        "Right, that would block every other buyer of the same product. I'll commit the claim together with "
        "the pending order and charge afterwards. A duplicate then gets the same order, possibly still "
        "`pending`.",
        p.edit("claim"),
        think=970,
    )
    undefined = "\n".join(f"{SERVICE}:{at}: F821 Undefined name `idempotency`" for at in ("50:25", "55:17"))
    lint = "uv run ruff check . --output-format concise && uv run mypy shop"
    t.reply("", bash(lint, "Lint", f"{undefined}\nFound 2 errors.", 1))
    t.reply("", p.edit("import"))
    typing = 'shop/store/idempotency.py:18: error: Value of type "tuple[Any, ...] | None" is not indexable  [index]'
    t.reply("", bash(lint, "Lint", f"All checks passed!\n{typing}\nFound 1 error in 1 file", 1, 8))
    t.reply("", p.edit("guard"), think=330)
    t.reply("", bash(lint, "Lint", "All checks passed!\nSuccess: no issues found", 0, 8), pytest(p, RACE))
    t.reply("The forced race passes.", pytest(p, "tests/checkout", "-q -x", LEFTOVER_KEY))
    t.reply(
        "A replay on the first use of a key means that a row survived from an earlier test.",
        p.read("tests/conftest.py"),
        think=540,
    )
    t.reply("`truncate_all` does not cover `idempotency_keys`.", p.edit("truncate"))
    t.reply("", pytest(p, "tests/checkout"))


def _verify(t: Transcript, p: Project) -> None:
    t.reply("", todos(PLAN, 4))
    t.reply("", pytest(p, DOUBLE_SUBMIT, "-q --count 200"), pytest(p, RACE, "-q --count 200"))
    t.reply("No failures in 400 runs. I'll reread the change before the whole suite.", p.read(SERVICE), p.diff())
    t.reply("", p.grep("find_by_request_key|place_order\\(", "shop/*"), p.read("shop/api/orders.py"), think=480)
    t.reply("", pytest(p, "tests", "-v", STUCK_DECLINE))
    t.reply(
        "A new failure, outside the checkout folder.",
        *p.reads("tests/api/test_checkout_flow.py", SERVICE),
        think=390,
    )
    t.reply("", pytest(p, "tests/api", "-q", STUCK_DECLINE), think=1100)
    remaining = ["Release the key when a card is declined", PLAN[4], "Commit the race fix locally for review"]
    t.reply("", todos([*PLAN[:4], *remaining], 4))
    t.reply(
        "The double charge is fixed, but my change broke one case, so I have not committed it.\n\n"
        "**Fixed.** `place_order` now claims the request key in `idempotency_keys` before it opens an "
        "order. The signature is unchanged, there is no migration, and no transaction is open during the "
        "gateway call. Both race tests pass 200 times out of 200.\n\n"
        "**Still failing.** `test_new_card_after_decline` fails every time with `assert 'declined' == "
        "'paid'`. The old code let a declined order's key be used again. The claim now outlives the "
        "decline, so a customer who tries another card gets the declined order back.\n\n"
        "**Next.** Add `idempotency.release` and call it in the `CardDeclined` branch of `_charge`, in the "
        "transaction that frees the stock. After a gateway timeout the claim has to stay, because that "
        "charge may have gone through.",
        think=760,
    )
