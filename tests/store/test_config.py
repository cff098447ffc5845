import re
import tomllib
from pathlib import Path

import msgspec
import pytest

from ctxvet.settings import PolicySettings, Settings
from ctxvet.workflow.workspace import Workspace


@pytest.fixture
def config(home):
    return home / "config.toml"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[micro]\nkep = 1", "unknown key `micro.kep`"),
        (b"keep = 1", "unknown key `keep`"),
        (b"[micro]\nkeep = -1", "`micro.keep`: expected `int` >= 0"),
        (b'[micro]\nkeep = "5"', "`micro.keep`: expected `int`, got `str`"),
        (b'[micro]\ntools = ["Read", 1]', "`micro.tools[1]`: expected `str`"),
        (b"[policies.mine]\nkeep = -1", "`policies.mine.keep`: expected `int` >= 0"),
        (b"[policies.mine]\n[policies.other]\nkep = 1", "unknown key `policies.other.kep`"),
        (b"version = 2", "`version`: invalid"),
        (b"[micro]\nkeep = \n", "line 2"),
        (b"# caf\xe9", "not UTF-8"),
        (b"a = " + b"[" * 5000, "recursion"),
        (b"a = " + b"9" * 5000, "digits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_gets_one_line_that_names_it(content, message, config, cli):
    config.write_bytes(content)
    (line,) = cli("config", code=1).stderr.splitlines()
    assert line.startswith(f"ctxvet: {config}: ")
    assert message in line


def test_a_bom_and_crlf_change_nothing(config):
    config.write_bytes(b"\xef\xbb\xbf\r\n[micro]\r\nkeep = 2\r\n")
    assert Workspace.load().settings.micro.keep == 2


def test_the_printed_settings_read_back_the_same(config, cli):
    config.write_text('[micro]\nplaceholder = "😀 \\"x\\" \\u007f\\u009b\\n"\n[policies."my 😀"]\nkeep = 2\n', "utf-8")
    settings = Workspace.load().settings
    config.write_text(cli("config").stdout, "utf-8")
    assert Workspace.load().settings == settings != Settings()


def test_the_manual_gives_every_key_with_its_default():
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text("utf-8")
    tables = {}
    for section in page.split("\n## ")[1:]:
        rows = re.findall(r"^\| `(\w+)` \| `(.*?)` \|", section, re.MULTILINE)
        tables[section.partition("\n")[0].strip("`[]")] = tomllib.loads("\n".join(map(" = ".join, rows)))
    assert tables.pop("policies.NAME") == msgspec.to_builtins(PolicySettings())
    documented = tables.pop("Top level") | {name: table for name, table in tables.items() if table}
    assert documented | {"policies": {}, "prices": {}, "keys": {}} == msgspec.json.decode(
        msgspec.json.encode(Settings())
    )
