"""The script that fetches the corpus, against a local repository."""

import os
import shutil
import subprocess

import pytest

from scripts.corpus.fetch import fetch

GIT = shutil.which("git")


@pytest.mark.skipif(not GIT, reason="needs git")
def test_it_takes_the_state_of_the_right_length_from_any_branch(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(GIT))  # noqa: PTH120
    repository = tmp_path / "host" / "some" / "project"
    repository.mkdir(parents=True)

    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.check_output([GIT, "-C", repository, *identity, *arguments], text=True).strip()

    git("init", "--quiet")
    git("commit", "--quiet", "--allow-empty", "-m", "first")
    git("checkout", "--quiet", "-b", "sessions")
    (repository / "short.jsonl").write_text("id-1\n")
    (repository / "long.jsonl").write_text("id-1\nb\nc\n")
    git("add", ".")
    git("commit", "--quiet", "-m", "sessions")
    commit = git("rev-parse", "--short=12", "HEAD")
    git("checkout", "--quiet", "-")
    manifest = tmp_path / "corpus.tsv"
    rows = [
        f"a/{name}.jsonl\tsome/project\t{commit}\t{marker}\t3\n" for name, marker in [("one", "id-1"), ("two", "x")]
    ]
    manifest.write_text("path\trepo\tcommit\tmarker\tlines\n" + "".join(rows))

    assert fetch(manifest, tmp_path / "corpus", str(tmp_path / "host")) == ["a/two.jsonl"]
    assert (tmp_path / "corpus" / "a" / "one.jsonl").read_text() == "id-1\nb\nc\n"
    assert (tmp_path / "corpus" / "manifest.tsv").read_text() == manifest.read_text()
