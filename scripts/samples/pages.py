"""Documentation sites of invented queue products."""

import random
from itertools import product as combinations

from .logs import fill

# Messages a second with 64 workers and the smallest payload.
PRODUCTS = {"Spoolpg": 4_200, "Ferrybus": 38_000, "Tapelog": 240_000, "Skyhopper": 9_000}
TITLES = {
    "delivery": "Delivery guarantees and errors",
    "configuration": "Configuration reference",
    "benchmarks": "Benchmarks",
    "changelog": "Changelog",
    "issues": "Issue tracker",
}


def url(product: str, topic: str) -> str:
    return f"https://{product.lower()}.example.com/{topic}"


def page(texts: dict[str, str], product: str, topic: str) -> str:
    """The one fact that matters, above a great deal of reference material."""
    rng = random.Random(product + topic)
    if topic == "benchmarks":
        return f"# {product}: {TITLES[topic]}\n\n{_benchmarks(PRODUCTS[product], rng)}"
    if topic == "changelog":
        entries = [texts[topic].replace("$n", str(n)) for n in range(rng.randint(60, 90), -1, -1)]
    elif topic == "issues":
        numbers = sorted(rng.sample(range(300, 2900), rng.randint(100, 150)), reverse=True)
        entries = [texts[topic].replace("$n", str(n)) for n in numbers]
    else:
        parts = rng.sample(texts["parts"].split(), rng.randint(10, 14))
        entries = [texts[topic].replace("${part}", part).replace("$part", part) for part in parts]
    body = fill("\n\n".join(entries), rng)
    return f"# {product}: {TITLES[topic]}\n\n{texts[f'{topic}.{product}']}\n\n{body}"


def _benchmarks(peak: int, rng: random.Random) -> str:
    lines = [
        "Measured by the maintainers on 8 cores, ten minutes a row, with handlers that do nothing.\n",
        "| Payload | Workers | Batch | Messages/s | p50 ms | p99 ms |",
        "|---|---|---|---|---|---|",
    ]
    for size, workers, batch in combinations((1, 4, 16, 64, 128), (1, 2, 4, 8, 16, 32, 64), (1, 10, 100)):
        rate = peak * (workers / 64) ** 0.5 * (batch / 100) ** 0.1 / size**0.3 * rng.uniform(0.95, 1.05)
        median = (2 + batch / 9 + size / 20) * rng.uniform(0.9, 1.1)
        slow = median * rng.uniform(3, 7)
        lines.append(f"| {size} KiB | {workers} | {batch} | {rate:,.0f} | {median:.1f} | {slow:.1f} |")
    return "\n".join(lines)
