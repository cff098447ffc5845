"""Forks, reverts, and rollouts that Codex has archived or compressed."""

from pathlib import Path

import pytest
import zstandard

from ctxvet.session.items import Kind
from tests.contract.story import PROMPT, RULE, go_on, tell
from tests.support.codex_sessions import Script, message


def compress(path):
    packed = path.with_name(path.name + ".zst")
    packed.write_bytes(zstandard.compress(path.read_bytes()))
    path.unlink()
    return packed


def archive(path):
    folder = path.parents[4] / "archived_sessions"
    folder.mkdir()
    return path.rename(folder / path.name)


def save_with_crlf(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))


@pytest.fixture
def prompts_of(open_path):
    def read(path):
        return [item.title for item in open_path(path).snapshot.session.items if item.kind is Kind.USER]

    return read


def turn(script, words):
    script.prompt(words)
    script.say("Done.")
    script.save()
    return script


@pytest.mark.parametrize("change", [str, compress, archive, save_with_crlf])
def test_a_fork_of_a_revert_holds_the_whole_chain(change, script, prompts_of, cli_json):
    reverted = turn(tell(script).branch(), "The right turn.")
    turn(script, "The wrong turn.")
    fork = turn(reverted.branch(number=2), "Another way.")
    turn(reverted, "After the fork.")
    change(script.path)
    assert prompts_of(fork.path) == [PROMPT, "The right turn.", "Another way."]
    report = cli_json("report", fork.id, "--history")
    assert (report["session_id"], report["problems"]) == (fork.id, [])
    assert [call["input_tokens"] for call in report["history"]["calls"]] == fork.sent
    assert {row["id"]: row["path"] for row in cli_json("list")} == {
        script.id: str(reverted.path),
        fork.id: str(fork.path),
    }


def test_a_missing_base_is_named(script, cli_json):
    fork = turn(tell(script).branch(number=2), "Another way.")
    script.delete()
    report = cli_json("report", fork.path)
    assert script.id in report["problems"][0]
    assert report["last_request_tokens"] == fork.sent[-1]


def test_damage_in_a_fork_is_named_by_its_own_line(script, cli_json):
    fork = turn(tell(script).branch(number=2), "Another way.")
    first, _, rest = fork.path.read_bytes().partition(b"\n")
    fork.path.write_bytes(first + b"\nnonsense\n" + rest)
    assert cli_json("report", fork.path)["problems"] == ["line 2: not JSON; skipped"]


def test_two_rollouts_that_point_at_each_other_still_open(script, cli_json):
    fork = turn(tell(script).branch(number=2), "Another way.")
    script.records[0]["payload"]["history_base"] = {"thread_id": fork.id, "end_ordinal_exclusive": 10**6}
    script.delete()
    script.save()
    assert cli_json("report", fork.path)["last_request_tokens"] == fork.sent[-1]


@pytest.mark.parametrize("move", [compress, archive])
def test_a_moved_rollout_is_found_followed_and_undone_to(move, script, open_path, cli_json, approve):
    followed = open_path(go_on(tell(script)).save())
    before = followed.snapshot.entries
    approve("deep", script.id)
    moved = move(script.path)
    assert followed.refresh().entries == before
    assert cli_json("report", script.id)["last_request_tokens"] == script.sent[-1]
    assert cli_json("undo")["path"] == str(moved)
    assert RULE in Path(approve("checkpoint", script.id)["path"]).read_text()


def test_a_damaged_compressed_file_gets_one_line(script, cli):
    packed = compress(Path(tell(script).save()))
    packed.write_bytes(packed.read_bytes()[:4] + b"\xff" * 50)
    assert cli("report", packed, code=1).stderr.count("\n") == 1


def test_a_fork_has_its_parents_pins(script, cli):
    cli("memory", tell(script).save(), "--pin", "The staging port is 8443.")
    fork = turn(script.branch(number=2), "Another way.")
    assert "8443" in cli("draft", fork.path).stdout


def test_a_fork_can_be_undone_after_its_whole_chain_was_deleted(script, approve, cli_json, prompts_of):
    fork = turn(tell(script).branch(number=2), "Another way.")
    approve("checkpoint", fork.path)
    fork.delete()
    script.delete()
    assert prompts_of(cli_json("undo")["path"]) == [PROMPT, "Another way."]


def test_a_renamed_thread_is_listed_by_its_latest_name(script, home, cli_json):
    tell(script).save()
    names = (f'{{"id":"{script.id}","thread_name":"{name}"}}\n' for name in ("apples", "pears"))
    (home / ".codex" / "session_index.jsonl").write_text("".join(names))
    assert cli_json("list")[0]["title"] == "pears"


@pytest.mark.parametrize(("names", "shown"), [(["go on"], "ctxvet checkpoint"), (["go on", "pears"], "pears")])
def test_an_approved_thread_keeps_its_title_until_it_is_renamed(names, shown, script, home, cli_json, approve):
    approved = approve("checkpoint", go_on(tell(script)).save())
    thread = Path(approved["path"]).stem[-36:]
    lines = (f'{{"id":"{thread}","thread_name":"{name}"}}\n' for name in names)
    (home / ".codex" / "session_index.jsonl").write_text("".join(lines))
    assert any(shown in row["title"] for row in cli_json("list"))


@pytest.mark.parametrize(
    ("config", "trigger"),
    [
        ("", 244_800),
        ("model_auto_compact_token_limit = 999_999", 244_800),
        (
            'profile = "a"\nprofiles.a.model_auto_compact_token_limit = 80_000',
            80_000,
        ),
        ('model_auto_compact_token_limit = 90_000\nprojects."PROJECT".trust_level = "trusted"', 70_000),
        ("not = toml =", 244_800),
    ],
)
def test_the_trigger_follows_codexs_config(config, trigger, home, tmp_path, cli_json):
    script = turn(Script(home, cwd=str(tmp_path)), "Hello.")
    (home / ".codex" / "config.toml").write_text(config.replace("PROJECT", tmp_path.as_posix()))
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex" / "config.toml").write_text("model_auto_compact_token_limit = 70_000")
    assert cli_json("report", script.id)["thresholds"]["auto_compact"] == trigger


@pytest.mark.parametrize("compactions", [1, 2])
def test_a_rollback_takes_back_the_compactions_of_its_turns(compactions, script, open_path, prompts_of):
    followed = open_path(tell(script).save())
    before = followed.snapshot.entries
    for _ in range(compactions):
        script.prompt("A wrong turn.")
        script.compact("Summary.")
        script.say("Done.")
    script.save()
    followed.refresh()
    script.event("thread_rolled_back", num_turns=compactions)
    assert open_path(script.save()).snapshot.entries == followed.refresh().entries == before
    assert prompts_of(turn(script, "The right turn.").save()) == [PROMPT, "The right turn."]


def test_a_fork_that_repeats_its_parents_usage_counts_it_once(script, home, cli_json):
    tell(script)
    for record in script.records:
        record["payload"] |= {"turn_id": "first"} if record["type"] == "turn_context" else {}
    script.save()
    fork = Script(home, number=2, forked_from_id=script.id)
    said = [one for one in script.records[1:] if one["payload"].get("type") in (None, "message", "token_count")]
    fork.records += [record for record in said if record["type"] != "token_usage_record"]
    fork.size = 77_777
    turn(fork, "Another way.").save()
    assert cli_json("usage", "--all")["calls"] == len(script.sent) + len(fork.sent)


def test_the_index_sees_that_a_forks_base_is_gone(script, cli_json):
    fork = turn(tell(script).branch(number=2), "Another way.")
    cli_json("usage", "--all")
    script.delete()
    assert cli_json("usage", "--all")["calls"] == len(fork.sent) - len(script.sent)


def replaced(script, checkpoint):
    """Does what the daemon does for the gate: a new segment with an empty turn, and then the approved items."""
    segment = script.branch()
    del segment.records[0]["payload"]["history_base"]
    segment.event("task_started")
    segment.event("turn_aborted")
    segment.item({"type": "message", "id": f"msg_ctxvet_{script.path.stem[-36:]}"} | message("user", checkpoint))
    return segment


def test_a_thread_that_the_gate_refilled_is_one_session_with_a_compaction(script, open_path, cli_json):
    followed = open_path(tell(script).save())
    before = followed.snapshot.session.items
    segment = turn(replaced(script, "[ctxvet checkpoint] The cart was read."), "Go on.")
    for opened in (followed, open_path(script.path), open_path(segment.path)):
        session = opened.refresh().session
        assert [item.kind for item in session.items[1:]] == [Kind.SUMMARY, Kind.USER, Kind.ASSISTANT]
        assert opened.transcript.earlier(session).items == before
    assert cli_json("usage", "--all")["calls"] == len(segment.sent)
