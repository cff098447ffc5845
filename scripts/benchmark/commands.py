"""Times every command on one session, and the peers on a Claude Code session."""

import json
import sys
from pathlib import Path
from typing import NamedTuple

from .timing import CTXVET, POPULATED, Home, beside, seconds

BARE_APP = (
    "from textual.app import App\nfrom textual.widgets import Static\n"
    "class Bare(App):\n    def compose(self): yield Static('ready')\nBare().run()"
)


class Peers(NamedTuple):
    ccv: Path | None = None
    cozempic: Path | None = None
    ccusage: Path | None = None


def beside_peers(home: Home, path: Path, peers: Peers) -> dict[str, str]:
    frame = home.frame(POPULATED, CTXVET, path)
    bare = home.frame("ready", sys.executable, "-c", BARE_APP)
    report = home.command(CTXVET, "report", path)
    first_history = home.once(CTXVET, "report", path, "--history")
    peak = home.peak_mebibytes
    history = home.command(CTXVET, "report", path, "--history")
    ccv = peers.ccv and home.frame("(?i)assistant|user", peers.ccv, path)
    cozempic = peers.cozempic and home.command(peers.cozempic, "diagnose", path)
    ccusage = peers.ccusage and home.command(peers.ccusage, "claude", "session", "--offline", "--json")
    return {
        "first frame": seconds(frame),
        "· ccv": beside(ccv, frame),
        "· a bare Textual app": beside(bare, frame),
        "`report`": seconds(report),
        "· cozempic": beside(cozempic, report),
        "· importing click and msgspec": beside(home.command(sys.executable, "-c", "import click, msgspec"), report),
        "`report --history`, first run": f"{seconds(first_history)}, {peak:.0f} MiB",
        "`report --history`, seen before": seconds(history),
        "· ccusage": beside(ccusage, history),
    }


def every_command(home: Home, session: object, word: str) -> dict[str, str]:
    """`word` occurs in the session."""
    approved = home.folder / "approved"
    times = {
        "`micro`": home.command(CTXVET, "micro", session),
        "`micro --deep`": home.command(CTXVET, "micro", session, "--deep"),
        "`draft`": home.command(CTXVET, "draft", session),
    }
    draft = home.keep_output("draft.md")
    times["`approve`"] = home.command(CTXVET, "approve", draft, "--out", approved)
    times["`undo`"] = home.once(CTXVET, "undo", "--out", approved)
    times["`log`"] = home.command(CTXVET, "log")
    times["`stored`"] = home.command(CTXVET, "stored", session)
    times["`search`"] = home.command(CTXVET, "search", word, session, "--json")
    hit = json.loads(home.output.read_bytes())["hits"][0]
    times["`show`"] = home.command(CTXVET, "show", hit["ref"])
    times["`export`"] = home.command(CTXVET, "export", session, "--out", home.folder / "page.html")
    whole = {
        "`audit`": ("audit", session),
        "`simulate --compare`": ("simulate", session, "--compare"),
        "`export --with-text`": ("export", session, "--with-text", "--out", home.folder / "page.html"),
    }
    for name, arguments in whole.items():
        times[f"{name}, first run"] = home.once(CTXVET, *arguments)
        times[f"{name}, seen before"] = home.once(CTXVET, *arguments)
    return {name: seconds(time) for name, time in times.items()}


def reading(home: Home, session: object) -> dict[str, str]:
    return {
        "first frame": seconds(home.frame(POPULATED, CTXVET, session)),
        "`report`": seconds(home.command(CTXVET, "report", session)),
        "`report --history`, seen before": seconds(home.command(CTXVET, "report", session, "--history")),
    }
