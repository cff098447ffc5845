import pytest


@pytest.fixture
def approve(cli, cli_json, tmp_path):
    def run(kind, session, *options):
        if kind != "checkpoint":
            return cli_json("micro", session, "--approve", *(["--deep"] if kind == "deep" else ["--keep", 1]), *options)
        draft = tmp_path / "draft.md"
        draft.write_text(cli("draft", session, "--keep-rounds", 2).stdout, encoding="utf-8")
        return cli_json("approve", draft, *options)

    return run
