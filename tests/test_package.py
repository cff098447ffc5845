import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from ctxvet.sample_sessions import FOLDER

ROOT = Path(__file__).parent.parent
FOLDERS = {"app": "ctxvet", **{name: f"ctxvet/{name}" for name in ("widgets", "styles", "sample_sessions")}}


def test_the_wheel_holds_every_source_file_under_one_name_and_runs(tmp_path):
    source = tmp_path / "source"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {
        f"{installed}/{path.relative_to(source / folder).as_posix()}"
        for folder, installed in FOLDERS.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
        wheel.extractall(tmp_path / "site")
    sample = tmp_path / "site" / "ctxvet" / "sample_sessions" / "checkout.jsonl"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    report = subprocess.check_output([sys.executable, "-m", "ctxvet", "report", sample], env=environment, cwd=tmp_path)
    assert b"of 200,000" in report


def test_report_leaves_the_slow_imports_alone():
    program = (
        "import sys; from ctxvet.cli import commands; commands(['report', sys.argv[1]], standalone_mode=False);"
        "slow = {'anthropic', 'asyncio', 'genai_prices', 'pygments', 'textual', 'watchfiles'};"
        "print('loaded:', *sorted(slow & set(sys.modules)))"
    )
    command = [sys.executable, "-c", program, FOLDER / "checkout.jsonl"]
    subprocess.check_output(command)  # a model's prices are looked up once, and then kept
    output = subprocess.check_output(command)
    assert output.splitlines()[-1] == b"loaded:"


def test_every_command_has_help(cli):
    names = re.findall(r"(?m)^  ([a-z]+)   ?", cli("--help").stdout)
    assert {"report", "micro", "draft", "approve", "simulate", "gate", "demo"} <= set(names)
    for name in names:
        assert f"Usage: commands {name}" in cli(name, "--help").stdout
