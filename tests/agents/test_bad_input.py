"""Input that broke other readers, through the command line."""

import json
import os
import random
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from ctxvet.cli import commands
from ctxvet.text import UNPRINTABLE
from ctxvet.transcripts.lines import MAX_DEPTH, MAX_LINE
from tests.support.builder import Builder, filler
from tests.support.histories import History, check_sums, lines_of, records_in

HOSTILE = "[/tmp/x] [/bold] \x1b]0;title\x07 \x1b[2J \x9b31m \u202e \x00"


@pytest.fixture
def session():
    """Lines: a prompt, three calls each with its result, and a reply."""
    built = Builder()
    built.user("Read the modules. 中文")
    built.reads(3)
    built.reply("All three are read.")
    return built


@pytest.fixture
def path(tmp_path):
    return tmp_path / "session.jsonl"


@pytest.fixture
def report(path, cli_json):
    def run(lines):
        path.write_bytes(b"".join(lines))
        return cli_json("report", path, "--history")

    return run


def kinds(report):
    return [item["kind"] for item in report["items"]]


def ctxvet(*arguments, **options):
    options.setdefault("env", os.environ)
    return subprocess.run([sys.executable, "-m", "ctxvet", *map(str, arguments)], capture_output=True, **options)


def test_a_reply_on_several_lines_is_one_call_with_the_last_output(session, report):
    session.user("More.")
    session.reply("One.", "Two.", "Three.")
    for record, output in zip(session.records[-3:], (9, 9, 159), strict=True):
        record["message"]["usage"] = record["message"]["usage"] | {"output_tokens": output}
    found = report(lines_of(session.records))
    assert [call["output_tokens"] for call in found["history"]["calls"]][4:] == [159]
    assert found["context_tokens"] == found["last_request_tokens"] + 159


def test_a_boundary_newer_than_the_last_usage_gives_an_estimate_with_the_prefix(session, report):
    session.reads(3, lines=900)
    session.compact("The modules were read.")
    found = report(lines_of(session.records))
    assert found["context_basis"] == "estimated"
    assert 20_000 <= found["context_tokens"] < 20_100 < found["last_request_tokens"]


def test_a_half_written_last_line_is_waited_for(session, report):
    clean = report(lines_of(session.records))
    session.user("再来")
    *lines, last = lines_of(session.records)
    for stop in (1, 40, last.index("再".encode()) + 1, len(last) - 2):
        assert report([*lines, last[:stop]]) == clean
    assert kinds(report([*lines, last[:-1]])) == [*kinds(clean), "user"]


@pytest.mark.parametrize("stop", [1, 30, 200, -3])
def test_a_partial_record_glued_to_the_next_keeps_the_whole_one(stop, session, report, path, cli_json):
    lines = lines_of(session.records)
    clean = report(lines)
    lines[3] = lines[2][:stop] + lines[3]
    found = report(lines)
    assert found["items"] == clean["items"]
    assert found["history"] == clean["history"]
    assert found["problems"] == ["line 4: a damaged record beside a whole one, which was kept"]
    assert len(records_in(Path(cli_json("micro", path, "--keep", 0, "--approve")["path"]))) == len(lines) + 1


def test_a_lone_surrogate_is_shown_as_a_replacement_and_copied_unchanged(session, report, path, cli_json):
    lines = lines_of(session.records)
    lines[0] = lines[0].replace(b"modules.", rb"\ud83d \\ud83d \ud83d\ude00")
    found = report(lines)
    assert found["title"] == "Read the \ufffd \\ud83d 😀 中文"
    assert not found["problems"]
    written = Path(cli_json("micro", path, "--keep", 0, "--approve")["path"])
    assert records_in(written)[1]["message"] == json.loads(lines[0])["message"]


def nested(depth):
    return b"[" * depth + b"]" * depth


DAMAGE = {
    "invalid UTF-8": lambda line: line.replace(b"module", b"\xff\xfe"),
    "null content": lambda line: line.replace(b'"content": [', b'"content": null, "was": ['),
    "a null block": lambda line: line.replace(b'"content": [', b'"content": [null, '),
    "not an object": lambda line: b"[1, 2]\n",
    "a number": lambda line: b"17\n",
    "not JSON": lambda line: b"Segmentation fault\n",
    "zeros": lambda line: bytes(len(line)) + b"\n",
    "cut short": lambda line: line[:60] + b"\n",
    "negative usage": lambda line: line.replace(b'"input_tokens": 3', b'"input_tokens": -3'),
} | {
    f"{depth} deep": lambda line, depth=depth: line.replace(b'"file_path"', b'"a": %s, "b"' % nested(depth))
    for depth in (MAX_DEPTH, 900, 5000, 200_000)
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_line_is_reported_and_the_chain_goes_on(name, session, report, path, cli):
    lines = lines_of(session.records)
    clean = report(lines)
    lines[3] = DAMAGE[name](lines[3])
    found = report(lines)
    assert [problem.partition(":")[0] for problem in found["problems"]] == ["line 4"]
    assert found["context_tokens"] == clean["context_tokens"]
    ids = [item["id"] for item in clean["items"]]
    assert {*ids[:4], *ids[6:]} <= {item["id"] for item in found["items"]}
    assert "line 4" in cli("micro", path, "--keep", 0, "--approve").stderr


def test_only_a_line_feed_ends_a_line(session, report):
    session.user("one\u2028two\x85three\x0bfour")
    found = report(lines_of(session.records))
    assert found["items"][-1]["title"] == "one two three four"
    assert not found["problems"]


@pytest.mark.parametrize(
    "change",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" * 300 + data.replace(b"\n", b"\n\n \t\r\n"),
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n").rstrip(),
    ],
)
def test_a_bom_crlf_and_blank_lines_change_nothing(change, session, report, path, cli_json):
    def approved():
        return records_in(Path(cli_json("micro", path, "--keep", 0, "--approve")["path"]))

    lines = lines_of(session.records)
    clean, written = report(lines), approved()
    assert report([change(b"".join(lines))]) == clean
    assert [record.get("message") for record in approved()] == [record.get("message") for record in written]


def test_counts_written_as_floats_or_text_change_nothing(session, report):
    data = b"".join(lines_of(session.records))
    for spelling in (rb"\1\2.0", rb'\1"\2"'):
        assert report([re.sub(rb'(_tokens": )(\d+)', spelling, data)]) == report([data])


def test_bare_carriage_returns_are_refused(session, path, cli):
    path.write_bytes(session.text().replace("\n", "\r").encode())
    assert "carriage return" in cli("report", path, code=1).stderr


def test_the_locale_changes_nothing(session, tmp_path):
    path, text = session.write(tmp_path), "中文 é\r\n".encode("utf-8-sig")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert ctxvet("report", path, env=ascii_only, check=True).stdout == ctxvet("report", path).stdout
    counted = ctxvet("count", "-", input=text, env=ascii_only, check=True)
    assert counted.stdout == ctxvet("count", "-", input="中文 é\n".encode()).stdout


def hostile_session(id=HOSTILE):
    built = Builder(model=HOSTILE, cwd=HOSTILE, version=HOSTILE)
    built.id = id
    built.user(HOSTILE)
    for name in ("Read", "Read", "Bash", HOSTILE, f"mcp__{HOSTILE}__x"):
        built.tool(name, HOSTILE + filler(1500 if name == HOSTILE else 60), file_path=HOSTILE, say=HOSTILE)
    return built


@pytest.mark.parametrize(
    "command", ["report --all --history", "report --json", "micro --keep 0", "micro --keep 0 --approve"]
)
def test_escapes_and_markup_are_shown_as_text(command, tmp_path, cli):
    path = tmp_path / "[bold]x.jsonl"
    path.write_text(hostile_session().text())
    name, *options = command.split()
    shown = cli(name, path, *options).output
    assert not UNPRINTABLE.search(shown)
    assert "[/tmp/x] [/bold]" in shown or "--approve" in options


@pytest.mark.parametrize("id", ["../../escaped", "/tmp/escaped", "x; touch escaped", "$(touch escaped)"])
def test_an_id_or_a_path_from_a_transcript_steers_nothing(id, home, projects, cli_json):
    built = hostile_session(id)
    folder = home / "a b; $(touch escaped) 'c"
    folder.mkdir()
    for record in built.records:
        record["cwd"] = str(folder)
    projects.mkdir(parents=True)
    (path := projects / "source.jsonl").write_text(built.text())
    approved = cli_json("micro", path, "--keep", 0, "--approve")
    written = Path(approved["path"])
    assert written.parent == projects
    assert shlex.split(approved["resume_command"]) == [
        "cd",
        str(folder),
        "&&",
        "claude",
        "--resume",
        written.stem,
    ]
    assert {file for file in home.rglob("*") if file.is_file() and home / "data" not in file.parents} == {
        path,
        written,
    }


def test_projects_that_share_a_folder_are_told_apart_by_cwd(home, tmp_path, monkeypatch, cli_json):
    built = [Builder(cwd=str(tmp_path / name), id=n) for n, name in enumerate(["a_b.中", "a.b_文"], 1)]
    for one in built:
        one.user("Hello.")
        one.write(home / ".claude" / "projects" / re.sub(r"[^A-Za-z0-9]", "-", one.cwd))
        Path(one.cwd).mkdir()
    for one in built:
        monkeypatch.chdir(one.cwd)
        assert cli_json("report", "latest")["session_id"] == one.id


def test_a_50_mb_line_opens(session, report):
    session.records[2]["toolUseResult"] = "x" * 50_000_000
    found = report(lines_of(session.records))
    assert kinds(found).count("tool_result") == 3
    assert not found["problems"]


def test_only_the_ends_of_a_1_gb_file_are_read(session, path, cli_json):
    session.reads(10, lines=1)
    session.user("Padding. " * 2**20)
    session.reads(500, lines=1)
    session.compact("The modules were read.")
    session.reads(2)
    lines = lines_of(session.records)
    with path.open("wb") as file:
        file.writelines(lines[:8])
        file.seek(2**30)  # a hole, which as a line is far over the limit
        file.writelines([b"\n", *lines[8:]])
    found = cli_json("report", path)
    assert kinds(found).count("tool_result") == 2


@pytest.mark.parametrize("content", [b"", b"\n\n", b"\xef\xbb\xbf", b'{"parentUuid":nu'])
def test_an_empty_file_is_0_tokens(content, report, path, cli):
    assert report([content])["context_tokens"] == 0
    assert "0 tokens" in cli("report", path).stdout
    assert "Nothing was changed" in cli("micro", path, "--approve").stderr


@pytest.mark.parametrize("note", ["repeats the uuid", "cycle", "parent is not in the file"])
def test_a_broken_tree_shows_what_is_reachable_with_a_note(note, session, report):
    records = session.records
    if note == "repeats the uuid":
        records.insert(5, records[3])
    else:
        records[3]["parentUuid"] = records[6]["uuid"] if note == "cycle" else "nowhere"
    found = report(lines_of(records))
    assert [note in problem for problem in found["problems"]] == [True]
    assert kinds(found).count("tool_result") == (3 if note == "repeats the uuid" else 2)
    assert found["context_tokens"] == session.size


@pytest.mark.parametrize(
    "content",
    [b"# Notes\n", b"\x89PNG\r\n\x1a\n\x00", '{"parentUuid":null}\n'.encode("utf-16"), b'{"a":1}\n'],
)
def test_another_kind_of_file_gets_one_line(content, path, cli):
    path.write_bytes(content)
    assert re.fullmatch(
        r"ctxvet: .*session\.jsonl: .*(not a transcript|UTF-16).*\n", cli("report", path, code=1).stderr
    )


def test_a_missing_file_or_a_folder_gets_one_line(path, cli):
    assert cli("report", path, code=1).stderr == f"ctxvet: {path}: no such file\n"
    assert cli("report", path.parent, code=1).stderr == f"ctxvet: {path.parent}: a directory, not a transcript\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address space limit")
@pytest.mark.parametrize("before", [0, 3])
def test_a_line_over_the_limit_is_refused_under_a_memory_cap(before, session, path):
    import resource

    with path.open("wb") as file:
        file.writelines(lines_of(session.records)[:before])
        file.truncate(32 * MAX_LINE)
    limits = {resource.RLIMIT_AS: 4 * MAX_LINE, resource.RLIMIT_CPU: 20}
    done = ctxvet("report", path, preexec_fn=lambda: [resource.setrlimit(k, (v, v)) for k, v in limits.items()])
    assert done.stderr.decode() == f"ctxvet: {path}: a line is longer than the limit of 128 MiB\n"
    assert done.returncode == 1


ODD_VALUES = [None, True, -1, 0, 10**9, 10**30, 0.5, "", HOSTILE, "\ud800", [], {}, [[]], [{}], {"type": []}]


def places_in(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        yield from places_in(inner) if isinstance(inner, dict | list) else ()


def with_odd_values(value, rng, count, odd=ODD_VALUES):
    value = json.loads(json.dumps(value))
    places = list(places_in(value))
    for holder, key in rng.sample(places, min(len(places), count)):
        others = [other[name] for other, name in places if name == key and isinstance(other[name], str | int)]
        holder[key] = rng.choice(others if others and rng.random() < 0.5 else odd)
    return value


def mutated(seed):
    rng = random.Random(seed)
    records = with_odd_values(History(seed % 50, steps=10).records, rng, rng.choice([1, 5, 40]))
    lines = [json.dumps(record).encode() + b"\n" for record in records]
    for _ in range(rng.randint(0, 3)):
        at, other = rng.randrange(len(lines)), rng.choice(lines)
        cut = rng.randint(0, len(lines[at]))
        spoiled = lines[at][:cut] + rng.randbytes(2) + lines[at][cut:]
        lines[at] = rng.choice([b"", other, lines[at] + other, lines[at][:cut], spoiled])
    return b"".join(lines)


@pytest.mark.parametrize("seed", range(int(os.environ.get("CTXVET_TEST_SEEDS", 60))))
def test_fuzz(seed, path, open_path):
    path.write_bytes(data := mutated(seed))
    for command in ("report --all --history", "report --at 2", "micro --keep 0", "micro --keep 0 --approve"):
        name, *options = command.split()
        done = CliRunner().invoke(commands, [name, str(path), *options], catch_exceptions=False)
        assert done.exit_code == 0 or re.search("no call 2|not a transcript", done.stderr), done.stderr
        assert not UNPRINTABLE.search(done.output)
        if "not a transcript" in done.stderr:
            return
    opened = open_path(path)
    for session in opened.contexts():
        check_sums(opened.measure(session).ledger)
        for item in session.items:
            opened.body(item)
    assert path.read_bytes() == data
