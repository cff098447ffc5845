"""Turns the packages into training text: short samples, grouped by where they came from."""

import gettext
import gzip
import html
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random

import msgspec

from . import synthetic
from .packages import CODE, TRANSLATIONS, WORDFREQ, WORDNET

_CODE_SUFFIXES = frozenset(
    {"", ".c", ".cjs", ".css", ".go", ".h", ".hpp", ".html", ".js", ".json", ".md", ".mdx", ".mjs", ".mod"}
    | {".php", ".py", ".rb", ".rs", ".scss", ".sh", ".sql", ".sum", ".toml", ".ts", ".tsx", ".txt"}
    | {".xml", ".yaml", ".yml"}
)
# Credits are where people's names are.
_CREDIT = re.compile(r"(?i)copyright|©|\(c\) \d|author|maintainer|contribut|thanks|translator|\w@\w+\.\w")
_CREDITS_FILE = re.compile(r"(?i)licen[cs]e|copying|copyright|authors|notice|credits|change|whatsnew|relnotes")
_EXCERPT = 5000

# Characters per language. Scripts with thousands of letters need the most.
_LANGUAGES = (
    {"zh": 700_000, "ja": 400_000, "ko": 400_000, "ru": 400_000}
    | dict.fromkeys(["ar", "hi", "th"], 250_000)
    | dict.fromkeys(["de", "es", "fr", "pt", "uk", "vi"], 150_000)
    | dict.fromkeys(["bn", "cs", "el", "fa", "he", "id", "it", "nl", "pl", "sv", "ta", "tr"], 80_000)
    | dict.fromkeys(["am", "gu", "hy", "ka", "km", "kn", "ml", "mr", "my", "pa", "si", "te", "ur"], 25_000)
)


def training_samples(cache: Path) -> dict[str, list[str]]:
    """Samples by `source` or `source:part`. The same packages always give the same samples."""
    groups: dict[str, list[str]] = {}
    for package, budget in CODE.items():
        groups[package.spec] = _split(_code(package.unpacked(cache), budget, Random(package.spec)))
    groups |= {f"translations:{language}": _split(text) for language, text in _translations(cache)}
    for part in ("adj", "adv", "verb"):  # the nouns include people
        entries = (WORDNET.unpacked(cache) / f"usr/share/wordnet/data.{part}").read_text(encoding="utf-8")
        glosses = re.findall(r"\| (.*\S)", entries)
        Random(part).shuffle(glosses)
        groups[f"wordnet:{part}"] = _split("\n".join(glosses)[:600_000])
    groups |= {f"everyday:{language}": _split(text) for language, text in _everyday_words(cache)}
    groups["synthetic"] = _split(synthetic.machine_output(Random(0)))
    groups["characters"] = _split(synthetic.characters(Random(0)))
    return groups


def without_markup(page: str) -> str:
    page = re.sub(r"(?s)<(head|info|script|pre|screen|header|footer)\b.*?</\1>", "", page)
    page = re.sub(r"</(p|title|h\d|div|li)>", "\0", page)
    return html.unescape(re.sub(r"\s+", " ", re.sub(r"<[^>]*>", "", page))).replace("\0", "\n")


def _files(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return sorted(path for path in found if not _CREDITS_FILE.search(str(path.relative_to(folder))))


def _code(folder: Path, budget: int, random: Random) -> str:
    """Excerpts of a package's files, some dressed as an agent's tools would print them."""
    paths = [path for path in _files(folder) if path.suffix in _CODE_SUFFIXES]
    excerpts: list[tuple[str, str]] = []
    for path in paths:
        try:
            text = path.read_text(encoding="utf-8")
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            starts = range(0, len(text), _EXCERPT)
            # At most a few from each file, or one generated giant would fill the budget.
            for start in random.sample(starts, min(len(starts), 8)):
                excerpts.append((path.relative_to(folder).as_posix(), text[start : start + _EXCERPT]))
    random.shuffle(excerpts)
    parts = []
    for name, excerpt in excerpts:
        lines = [line for line in excerpt.splitlines() if not _CREDIT.search(line)]
        parts.append(synthetic.as_tool_output(name, lines, random))
        budget -= len(parts[-1])
        if budget <= 0:
            break
    return "".join(parts)


def _translations(cache: Path) -> Iterator[tuple[str, str]]:
    lines: dict[str, set[str]] = defaultdict(set)
    for package in TRANSLATIONS:
        folder = package.unpacked(cache)
        for path in _files(folder):
            place = re.search(
                r"/(?:locale|resource|help|html)/([a-z]{2})(?:[-_]\w+)?/", path.as_posix()[len(str(folder)) :]
            )
            if place and place[1] in _LANGUAGES:
                lines[place[1]].update(map(str.strip, _translated(path).splitlines()))
    for language, budget in _LANGUAGES.items():
        # Untranslated passages are plain ASCII, which only Latin scripts can be too.
        latin = language in {"de", "es", "fr", "id", "it", "nl", "pt", "sv"}
        kept = [
            line
            for line in sorted(lines[language])
            if line and not _CREDIT.search(line) and not (_is_english(line) if latin else line.isascii())
        ]
        Random(language).shuffle(kept)
        yield language, "\n".join(kept)[:budget]


def _everyday_words(cache: Path) -> Iterator[tuple[str, str]]:
    """Words drawn by their frequency. Without them, common words would be priced as rare ones."""
    for language, budget in _LANGUAGES.items():
        path = WORDFREQ.unpacked(cache) / f"wordfreq/data/small_{language}.msgpack.gz"
        if not path.exists():
            continue
        # After a header, each list of words is a hundredth of a decade rarer than the last.
        _, *bands = msgspec.msgpack.decode(gzip.decompress(path.read_bytes()))
        words = {w: 10 ** (-at / 100) for at, band in enumerate(bands) for w in band if w[0].isalpha()}
        # The Korean list holds morphemes, of which about two make a word.
        gaps = {"zh": [""] * 8 + ["，"], "ja": [""] * 12 + ["、"], "ko": ["", " "]}.get(language, [" "])
        random = Random(language)
        drawn = random.choices(list(words), list(words.values()), k=budget // 4)
        if language == "zh":
            drawn += _traditional(drawn[::2], path.with_name("_chinese_mapping.msgpack.gz"))
        lines = (drawn[at : at + 20] for at in range(0, len(drawn), 20))
        yield language, "\n".join("".join(w + random.choice(gaps) for w in line).strip() for line in lines)


def _traditional(words: list[str], mapping: Path) -> list[str]:
    """The Chinese list is all simplified. This reverses that, choosing forms that Big5 has."""
    simplify: dict[int, str] = msgspec.msgpack.decode(gzip.decompress(mapping.read_bytes()))
    # Big5 puts its common characters first, and here the last entry for a key wins.
    codes = sorted(simplify, key=lambda code: chr(code).encode("big5", "ignore"), reverse=True)
    table = {ord(simplify[code]): code for code in codes if chr(code).encode("big5", "ignore")}
    return [word.translate(table) for word in words]


def _is_english(line: str) -> bool:
    return bool(re.search(r"\b(the|and|to|with|for)\b", line))


def _translated(path: Path) -> str:
    if path.suffix in {".html", ".page"}:
        return without_markup(path.read_text(encoding="utf-8", errors="ignore"))
    if path.suffix != ".mo":
        return ""
    with path.open("rb") as file:
        try:
            catalogue: dict[object, str] = vars(gettext.GNUTranslations(file))["_catalog"]
        except ValueError:  # a malformed plural rule
            return ""
    return "\n".join(text for key, text in catalogue.items() if key not in {"", "translator-credits"})


def _split(text: str) -> list[str]:
    """Short samples say more about each token than long ones. Few tokens span a word's end."""
    return re.findall(r"(?s).{60,400}?(?:\w(?=\n)|\n(?=\w)|[a-z](?=[.,(]))|.{1,400}", text)
