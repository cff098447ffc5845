"""`ctxvet export`."""

import os
import re
import subprocess
from html.parser import HTMLParser

import pytest

from ctxvet.sample_sessions import FOLDER, NAMES
from tests.support.builder import Builder, filler

KEY = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
MARKUP = "</pre></title><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">{{ 7*7 }}"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def source(tmp_path):
    session = Builder(cwd="/home/zebra/zebra-app")
    session.user(f"{'Mend the zebra cart. ' * 4}{KEY} {MARKUP}")
    session.tool("Read", filler(1500, "zebra"), file_path="/home/zebra/zebra-app/zebra.py")
    session.tool("Bash", f"zebra \x1b[31m{KEY}\x1b[0m {MARKUP}", command=f"zebractl --token {KEY}")
    session.compact("The zebra was read.")
    session.user(f"Go on with the zebra. {MARKUP}")
    session.tool("Read", filler(1500, "zebra"), file_path=f"/home/zebra/{MARKUP}")
    session.tool("Agent", "The zebra is fine.", description="Check the zebra", prompt="zebra")
    session.reply("The zebra is mended.")
    return session.write(tmp_path)


@pytest.fixture
def export(cli, tmp_path):
    def run(session, *options):
        cli("export", session, "--out", tmp_path / "page.html", *options)
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    return run


def test_by_default_it_holds_figures_and_no_text_command_or_path(source, export, cli_json):
    html, report = export(source), cli_json("report", source, "--history")
    assert not re.search(f"zebra|/home|{KEY}|document.title", html)
    assert f"{report['context_tokens']:,}" in html
    assert f"${report['history']['cost_usd']:,.2f}" in html
    assert "file 1" in html
    assert all(f'id="{part}"' in html for part in ("gauge", "timeline", "sources", "cost", "compactions"))


def test_with_text_it_holds_the_whole_conversation_as_text_and_no_secret(source, export):
    page = Page(export(source, "--with-text"))
    assert all(words in page.text for words in ("Mend the zebra cart.", "The zebra is mended.", "zebractl", MARKUP))
    assert KEY[:10] not in page.text
    assert "[31m" not in page.text
    assert not page.tags & {"script", "img", "link", "iframe"}
    assert not page.attributes & {"src", "href", "onerror"}


@pytest.mark.parametrize("name", NAMES)
def test_the_samples_export(name, export):
    assert "The conversation" in export(FOLDER / f"{name}.jsonl", "--with-text")


def test_an_empty_session_exports(tmp_path, export):
    (tmp_path / "empty.jsonl").touch()
    assert "What the next request holds" in export(tmp_path / "empty.jsonl")


def test_it_cannot_overwrite_a_transcript(source, cli, tmp_path):
    before = source.read_bytes()
    cli("export", source, "--out", source, code=2)
    named_like_a_page = source.rename(tmp_path / "session.html")
    cli("export", named_like_a_page, "--out", named_like_a_page, code=1)
    assert named_like_a_page.read_bytes() == before


@pytest.mark.browser
def test_a_browser_runs_nothing_and_draws_it_light_and_dark(source, export, tmp_path):
    export(source, "--with-text")
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", f"--user-data-dir={tmp_path}/profile"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []

    def browse(*options):
        command = [os.environ["CTXVET_TEST_BROWSER"], *flags, *options, (tmp_path / "page.html").as_uri()]
        environment = os.environ | {"PATH": os.defpath}
        return subprocess.run(command, capture_output=True, check=True, timeout=120, env=environment).stdout.decode()

    document = browse("--dump-dom")
    assert "<title>Mend the zebra cart." in document
    assert not Page(document).tags & {"script", "img"}
    for scheme, name in enumerate(("dark", "light")):
        browse(f"--screenshot={tmp_path}/{name}.png", f"--blink-settings=preferredColorScheme={scheme}")
    assert (tmp_path / "dark.png").read_bytes() != (tmp_path / "light.png").read_bytes()


def test_the_page_opens_with_the_verdict_and_holds_no_account_id(tmp_path, cli):
    arn = "arn:aws:bedrock:us-east-1:210987654321:application-inference-profile/abcdef123456"
    session = Builder(model=arn)
    session.user("Go.")
    session.reads(2)
    for options in ((), ("--with-text",)):
        cli("export", session.write(tmp_path), "--out", tmp_path / "page.html", *options)
        html = (tmp_path / "page.html").read_text("utf-8")
        assert "21098" not in html
        assert html.index("Nothing is worth changing") < html.index("In the context")


def test_a_long_session_gives_the_same_page_from_the_index(source, tmp_path, cli_json, monkeypatch):
    def exported():
        masked = cli_json("export", source, "--out", tmp_path / "page.html", "--with-text")["masked"]
        return masked, (tmp_path / "page.html").read_bytes()

    plain = exported()
    monkeypatch.setattr("ctxvet.workflow.index.growth.LONG_BYTES", 1)
    assert exported() == exported() == plain
