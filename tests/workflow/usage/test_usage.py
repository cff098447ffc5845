"""`ctxvet usage`: which calls count, and what it finds."""

import copy
import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.builder import Builder, filler

# Dollars per million tokens for the builder's model.
RATES = {"input_tokens": 3, "cache_read_input_tokens": 0.3, "cache_creation_input_tokens": 3.75, "output_tokens": 15}


def started(number, days_ago=0.0, **options):
    session = Builder(id=number, **options)
    session.clock = datetime.now(UTC) - timedelta(days=days_ago, hours=1)
    return session


def billed(*records):
    """From the raw records, each message once."""
    usages = {r["message"]["id"]: r["message"]["usage"] for r in records if r["type"] == "assistant"}
    return pytest.approx(sum(usage[key] * rate for usage in usages.values() for key, rate in RATES.items()) / 1e6)


def attach(session, text, **attachment):
    session._grow(text, 0)
    session.add("attachment", attachment=attachment, rendered=[{"content": text}])


@pytest.fixture
def found(cli_json):
    return lambda kind: [one for one in cli_json("usage", "--all")["findings"] if one["kind"] == kind]


def test_a_call_that_a_fork_repeats_counts_once(projects, cli_json):
    parent = started(1)
    parent.user("Read on.")
    parent.reads(4)
    fork, twin = copy.deepcopy(parent), copy.deepcopy(parent)
    fork.id, fork.count, twin.id = "fork", 2**40, "twin"
    fork.tool("Bash", filler(50), command="make")
    fork.reply("Made.")
    parent.reads(2)
    for session in (parent, fork, twin):
        session.write(projects)
    usage = cli_json("usage", "--all")
    assert (usage["calls"], usage["cost_usd"]) == (8, billed(*parent.records, *fork.records))
    assert sum(source["cost_usd"] for source in usage["sources"]) == pytest.approx(usage["cost_usd"])


def test_days_cut_through_a_session(projects, cli_json):
    session = started(1, days_ago=10)
    session.user("Read on.")
    session.reads(3)
    old = len(session.records)
    session.clock += timedelta(days=9)
    session.reads(2)
    session.write(projects)
    assert cli_json("usage", "--all", "--days", 3)["cost_usd"] == billed(*session.records[old:])
    assert cli_json("usage", "--all", "--days", 11)["cost_usd"] == billed(*session.records)
    assert cli_json("usage", "--all")["cost_usd"] == billed(*session.records)


def test_without_all_only_this_project_counts(projects, cli_json, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sessions = [started(1), started(2, cwd=str(tmp_path))]
    for session in sessions:
        session.user("Read on.")
        session.reads(2)
    sessions[0].write(projects)
    assert "--all takes every project" in cli("usage").stdout
    sessions[1].write(projects)
    (projects / "junk.jsonl").write_bytes(bytes(range(256)))
    assert cli_json("usage")["cost_usd"] == billed(*sessions[1].records)
    assert "1 session could not be read" in cli("usage", "--all").stdout


def test_servers_and_skills_that_no_session_used_are_named(projects, found, cli):
    for number in (1, 2):
        session = started(number)
        names = [f"mcp__{server}__tool{index}" for server in ("idle", "busy") for index in range(30)]
        attach(session, "\n".join(names), type="deferred_tools_delta", addedNames=names)
        listing = "\n".join(
            f"- {name}: {filler(1) * 30}" for name in ("kit:deploy", "kit:idle", "update-config", "paint")
        )
        attach(session, listing, type="skill_listing", content=listing)
        session.user("Ship it.")
        session.reads(2)
        if number == 2:
            session.tool("mcp__busy__tool1", "ok")
            session.tool("Skill", "Launching", skill="deploy")
        session.reply("Done.")
        session.write(projects)
    (server,), (skills,) = found("unused_mcp_server"), found("unused_skills")
    assert (server["name"], server["sessions"], skills["name"]) == ("idle", 2, "paint")
    assert server["paste"] == skills["paste"]
    assert json.loads(server["paste"]) == {
        "deniedMcpServers": [{"serverName": "idle"}],
        "skillOverrides": {"paint": "user-invocable-only"},
    }
    for command in re.findall(r"see ctxvet (.*)", cli("usage", "--all").stdout):
        cli(*command.split())


def test_what_only_a_subagent_used_is_not_called_unused(projects, found):
    session, scout = started(1), started(2)
    names = [f"mcp__{server}__tool{index}" for server in ("idle", "busy") for index in range(30)]
    attach(session, "\n".join(names), type="deferred_tools_delta", addedNames=names)
    listing = "\n".join(f"- {name}: {filler(1) * 30}" for name in ("deploy", "paint"))
    attach(session, listing, type="skill_listing", content=listing)
    session.user("Ship it.")
    session.tool("Agent", "Shipped.\nagentId: a1", prompt="Deploy.")
    session.reply("Done.")
    scout.user("Deploy.")
    scout.tool("mcp__busy__tool1", "ok")
    scout.tool("Skill", "Launching", skill="deploy")
    scout.reply("Shipped.")
    folder = session.write(projects).with_suffix("") / "subagents"
    folder.mkdir(parents=True)
    lines = (json.dumps(record | {"isSidechain": True}) + "\n" for record in scout.records)
    (folder / "agent-a1.jsonl").write_text("".join(lines))
    assert [one["name"] for one in found("unused_mcp_server") + found("unused_skills")] == ["idle", "paint"]


def test_a_large_memory_file_is_named_with_its_size(projects, found, cli_json):
    for number, lines in ((1, 100), (2, 400)):
        session = started(number, days_ago=5 - number)
        text = filler(lines)
        attach(session, text, type="instructions", files=[{"path": "/home/dev/app/CLAUDE.md", "content": text}])
        session.user("Go.")
        session.reads(2)
        session.write(projects)
    usage, (grown,) = cli_json("usage", "--all"), found("heavy_source")
    whole = next(source for source in usage["sources"] if source["kind"] == "memory_file")
    assert grown["title"].startswith("CLAUDE.md adds ")
    assert grown["evidence"]["session"] == session.id
    assert grown["cost_usd"] == pytest.approx(whole["cost_usd"])
    first, last = usage["prefix"]["tokens_by_day"].values()
    assert last - first > 2000


def test_only_large_outputs_make_a_flood(projects, found, cli_json):
    session = started(1)
    session.user("Test it.")
    for _ in range(20):
        session.tool("Bash", filler(40), command="git status")
    session.tool("Bash", filler(900), command="pytest -v")
    session.reply("Done.")
    session.write(projects)
    (flood,) = found("flood")
    assert (flood["name"], flood["evidence"]["call"]) == ("pytest", 22)
    costs = [one["cost_usd"] for one in cli_json("usage", "--all")["findings"]]
    assert costs == sorted(costs, reverse=True)


def test_what_a_compaction_and_a_pause_cost(projects, found, cli_json):
    session = started(1, days_ago=1)
    session.user("Read on.")
    session.tool("Read", filler(300), file_path="/home/dev/app/a.py")
    session.compact("A file was read.")
    for name in "ab":
        session.tool("Read", filler(300), file_path=f"/home/dev/app/{name}.py")
    session.reply("Both are read.")
    session.user("Go on.")
    session.clock, session.cached = session.clock + timedelta(hours=2), 0
    session.reply("Done.")
    session.write(projects)
    (miss,) = found("cache_misses")
    assert cli_json("usage", "--all")["fetched_again"]["count"] == 1
    assert (miss["name"], miss["evidence"]["call"]) == ("expired", 5)


def test_since_sets_a_period_beside_the_one_before_and_splits_each(projects, cli_json, cli):
    session, other = started(1, days_ago=9), started(2, days_ago=2, model="claude-haiku-4-5", cwd="/srv/other")
    session.user("Read on.")
    cuts = []
    for days in (3, 3, 0):  # It has calls before both periods, in the earlier one and in the later one.
        session.reads(2)
        cuts.append(len(session.records))
        session.clock += timedelta(days=days)
    other.user("Look.")
    other.reads(1)
    session.write(projects)
    other.write(projects)
    since = f"{datetime.now(UTC) - timedelta(days=4):%Y-%m-%d %H:%M}"
    usage = cli_json("usage", "--all", "--since", since)
    previous = usage["previous"]
    assert previous.keys() == usage.keys() - {"previous"}
    assert (previous["calls"], previous["cost_usd"]) == (2, billed(*session.records[cuts[0] : cuts[1]]))
    assert previous["cost_per_call_usd"] == pytest.approx(previous["cost_usd"] / 2)
    assert {one["project"]: one["calls"] for one in usage["by_project"]} == {"/home/dev/app": 2, "/srv/other": 1}
    assert {one["model"]: one["cost_usd"] for one in usage["by_model"]}[session.model] == billed(
        *session.records[cuts[1] :]
    )
    assert [one["day"] for one in usage["by_day"]] == [one.records[-1]["timestamp"][:10] for one in (session, other)]
    for split in ("by_project", "by_day", "by_model", "sources"):
        assert sum(one["cost_usd"] for one in usage[split]) == pytest.approx(usage["cost_usd"])
    assert re.search(r"\ncalls +2 +3 +\+50%", cli("usage", "--all", "--since", since).stdout)


@pytest.mark.parametrize("options", [("2999-01-01",), ("0001-01-01",), ("soon",), ("2026-01-01", "--days", 3)])
def test_a_period_that_cannot_be_is_refused(cli, options):
    assert "--since" in cli("usage", "--since", *options, code=2).stderr
