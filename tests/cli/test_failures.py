"""What a person sees of a fault of ours, and shell completion."""

import re

from click.testing import CliRunner

from ctxvet.cli import commands, report
from ctxvet.sample_sessions import FOLDER
from tests.support.builder import Builder


def test_an_internal_error_is_one_line_and_a_private_log_without_the_sessions_text(home, monkeypatch):
    private = "-".join(["text", "of", "a", "session"])

    def fail(*arguments, **named):
        raise KeyError(private)

    monkeypatch.setattr(report, "verdict_of", fail)
    result = CliRunner().invoke(commands, ["report", str(FOLDER / "checkout.jsonl")], catch_exceptions=False)
    log = home / "data" / "debug.log"
    assert result.exit_code == 1
    assert result.stderr == f"ctxvet: an internal error (KeyError). Please report it, and attach {log}\n"
    assert "in report_command" in log.read_text()
    assert private not in log.read_text()
    assert log.stat().st_mode & 0o077 == 0


def test_an_ordinary_error_is_logged_only_on_request(home, cli, monkeypatch):
    cli("report", "nowhere.jsonl", code=1)
    assert not (home / "data").exists()
    monkeypatch.setenv("CTXVET_DEBUG", "1")
    cli("report", "nowhere.jsonl", code=1)
    assert "CtxvetError" in (home / "data" / "debug.log").read_text()


def test_the_shell_completes_commands_options_and_sessions(cli, projects):
    session = Builder()
    session.user("Go.")
    session.write(projects)

    def completions(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" ")), "_CTXVET_COMPLETE": "bash_complete"}
        return CliRunner().invoke(commands, env=words, prog_name="ctxvet").stdout.split()

    assert completions("ctxvet rep") == ["plain,report"]
    assert completions("ctxvet report --hi") == ["plain,--history"]
    assert completions("ctxvet report ") == ["plain,latest", f"plain,{session.id}"]
    assert completions("ctxvet lat") == ["plain,latest"]
    assert completions("ctxvet report ./s") == ["file,./s"]
    assert "_CTXVET_COMPLETE=zsh_complete" in cli("completion", "zsh").stdout


def test_help_lists_every_command_with_a_whole_summary(cli):
    listed = dict(re.findall(r"(?m)^  ([a-z]+)  +(.*)$", cli("--help").stdout))
    assert list(listed) == commands.list_commands(None)
    assert all(summary.endswith(".") and not summary.endswith("...") for summary in listed.values())
