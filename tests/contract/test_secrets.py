"""No secret reaches an agent, a model or a page, and one that was removed stays removed: for each agent and route.

Each case draws its secrets and their places from its own name.
"""

import json
import random
import re
import sqlite3
import string
from contextlib import closing

import pytest
import zstandard

from ctxvet.agents.gate import Question
from ctxvet.store.mailbox import Mailbox, Presence
from ctxvet.summarizers import prompts
from ctxvet.workflow.compact.drafting import Drafter
from ctxvet.workflow.gate import fallback
from ctxvet.workflow.recall.answer import answer_call
from tests.support.builder import filler

KNOWN_BY_SHAPE = ("sk-ant-api03-{}", "redis://:{}@cache", "SMTP_PASS={}", "mysql -p{}", "Authorization: Token {}")


@pytest.fixture(autouse=True)
def _writes_without_a_client(new_script, home):
    if install := getattr(new_script(), "install_importer", None):
        install(home / "bin")


def made_up(pick):
    return "".join(pick.choice(string.digits) + pick.choice(string.ascii_letters) * 2 for _ in range(12))


def work_with(script, pick, secret):
    """The secret stands where a title, a fold's line or a hit is cut, and in the last test run."""
    for before in pick.sample(range(0, 240, 8), 5):
        lead = "walrus " + "go " * (before // 3)
        script.run(f"deploy {lead}{secret} now", f"{filler(30)}\n{lead}{secret} {lead}{secret} tusk")
    script.read("/home/dev/app/.env", f"{filler(60)}\nwalrus {secret}")
    script.run(f"pytest # {secret}", f"walrus {secret}\n1 failed", exit_code=1)
    for number in range(14):
        script.read(f"/home/dev/app/part{number}.py", filler(150, f"part{number}"))
    script.say("That is all.")


def pieces_of(value, text):
    """Eight characters in a row are a leak, in any case."""
    return {
        value[start : start + 8] for start in range(len(value) - 7) if value[start : start + 8].lower() in text.lower()
    }


@pytest.fixture
def outgoing(cli, cli_json, open_path, tmp_path):
    """Returns, by outlet, all that ctxvet hands to an agent, a model or a page from a session's history."""

    def collect(name):
        opened = open_path(name)
        hits = cli_json("search", "walrus", name, "--limit", 50)["hits"]
        assert len(hits) >= 10
        cli("export", name, "--with-text", "--out", tmp_path / "page.html")
        material = Drafter(opened, opened.snapshot).material
        return {
            "search": json.dumps(hits) + cli("search", "walrus", name).stdout + cli("search", "tusk").stdout,
            "show": "".join(cli("show", hit["ref"]).stdout for hit in hits[::3]),
            "recall": "".join(answer_call(opened, {"query": word}) for word in ("walrus", "tusk", "deploy")),
            "recall by ref": "".join(answer_call(opened, {"ref": hit["ref"]}) for hit in hits[1::3]),
            "page": (tmp_path / "page.html").read_text(),
            "model": str(prompts.quoted(material)),
            "draft": cli("draft", name, "--keep-rounds", 0).stdout,
            "fallback": fallback.addition(opened, Question(event="compact", session=str(name))),
        }

    return collect


def stored_texts(home):
    for path in (path for path in (home / "data").rglob("*") if path.is_file()):
        content = path.read_bytes()
        if path.suffix == ".sqlite":
            with closing(sqlite3.connect(path)) as index:
                for (value,) in index.execute("SELECT value FROM entries"):
                    for frame in re.finditer(re.escape(zstandard.FRAME_HEADER), value):
                        content += zstandard.decompress(value[frame.start() :])
        yield str(path), (zstandard.decompress(content) if path.suffix == ".zst" else content).decode(errors="replace")


def test_a_secret_in_the_work_is_masked_on_every_way_out(request, new_script, outgoing, cli_json, open_path):
    pick, script = random.Random(request.node.name), new_script()
    values = [made_up(pick) for _ in range(2)]
    script.prompt("Deploy the shop.")
    for value, shape in zip(values, pick.sample(KNOWN_BY_SHAPE, 2), strict=True):
        work_with(script, pick, shape.format(value))
    source = script.save()
    folded = open_path(cli_json("micro", source, "--deep", "--approve")["path"])
    fold = "".join(folded.body(item).text for item in folded.snapshot.session.items if item.topic == "fold")
    assert "deploy" in fold
    texts = outgoing(source) | {"fold": fold}
    assert {name: found for name, text in texts.items() if (found := pieces_of(" ".join(values), text))} == {}


@pytest.mark.parametrize("route", ["file", "gate"])
def test_a_removed_secret_stays_removed(request, route, new_script, outgoing, home, cli, cli_json, open_path):
    pick, script = random.Random(request.node.name), new_script()
    key = made_up(pick)  # of no known shape, so only its removal can hide it
    script.prompt(f"{'Please ' * pick.randrange(30)}log in with {key} first.\nNever print {key} anywhere.")
    work_with(script, pick, key)
    source = script.save()
    cli("search", "walrus")
    cli("micro", source, "--keep", 0, "--approve")
    cli("approve", "-", stdin=cli("draft", source).stdout)
    opened = open_path(source)
    fallback.unreviewed(
        opened, opened, Mailbox(home / "data", opened.ref), Question(event="compact", session=source), ""
    )
    assert {name.rpartition(".")[2] for name, text in stored_texts(home) if key in text} >= {"txt", "json", "zst", "md"}

    if route == "gate":
        Mailbox(home / "data", opened.ref).put_presence(Presence(source))
    draft = cli("draft", source, "--keep-rounds", 0).stdout.replace(key, "the key")
    result = json.loads(cli("approve", "-", "--json", "--allow-missing", stdin=draft).stdout)
    assert result["route"] == route
    texts = outgoing(result["path"]) | {f"original's {name}": text for name, text in outgoing(source).items()}
    for command in (("list",), ("usage", "--all"), ("search", "walrus")):
        cli(*command)
    texts |= dict(stored_texts(home)) | {"log": cli("log", "--json").stdout}
    assert {name: found for name, text in texts.items() if (found := pieces_of(key, text))} == {}
    assert all(event["verified"] for event in cli_json("log"))


def test_an_undo_does_not_bring_a_removed_secret_back(request, new_script, cli, cli_json, open_path):
    pick, script = random.Random(request.node.name), new_script()
    key = made_up(pick)
    script.prompt(f"Log in with {key} first.")
    work_with(script, pick, key)
    draft = cli("draft", script.save(), "--keep-rounds", 0).stdout
    cli("approve", "-", stdin=draft.replace(key, "the key"))
    back = open_path(cli_json("undo")["path"])
    context = "\n".join(back.body(item).text for item in back.snapshot.session.items)
    assert f"Log in with {'*' * len(key)} first." in context
    assert "part13" in context
    assert not pieces_of(key, context)
