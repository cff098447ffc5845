"""Logs and tables: routine traffic with the lines that matter planted in it."""

import random
import re
from datetime import datetime, timedelta


def fill(template: str, rng: random.Random) -> str:
    """Expand `<3-9>` to a number, `<#8>` to hex digits and `<a|b>` to one of its choices."""

    def expand(match: re.Match[str]) -> str:
        if match[1]:
            return str(rng.randint(int(match[1]), int(match[2])))
        if match[3]:
            return rng.randbytes(int(match[3])).hex()[: int(match[3])]
        return rng.choice(match[4].split("|"))

    return re.sub(r"<(?:(\d+)-(\d+)|#(\d+)|([^<>\n]*\|[^<>\n]*))>", expand, template)


def log(traffic: str, clock: str, lines: int, planted: str = "", at: float = 0.6) -> str:
    """`traffic` has one paragraph for each kind of request; `$id` and `$n` hold within a request."""
    rng = random.Random(f"{lines}{traffic}")
    requests = traffic.split("\n\n")
    entries: list[str] = []
    while len(entries) < lines:
        if planted and len(entries) >= at * lines:
            entries += planted.splitlines()
            planted = ""
        request = rng.choice(requests).replace("$id", fill("<#6>", rng))
        entries += fill(request.replace("$n", str(4000 + len(entries))), rng).splitlines()
    start = datetime.strptime(clock, "%H:%M")
    stamped = []
    for entry in entries:
        start += timedelta(milliseconds=rng.randint(1, 14))
        stamped.append(f"{start.time().isoformat(timespec='milliseconds')} {entry}\n")
    return "".join(stamped)


def rows(template: str, count: int, first: int = 1) -> str:
    """`count` different fillings of `template`, in which `$n` counts up."""
    rng = random.Random(template)
    return "\n".join(fill(template.replace("$n", str(n)), rng) for n in range(first, first + count))
