"""Works out which earlier tool results each call of the agent drew on, from the names that it used."""

import re
import string
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from ctxvet.session.items import Item, Kind, ReadBody
from ctxvet.session.tools import Role

# A name is no plain word: fetch_key, fetchKey, fetch-key, 3f9a2c1.
_NAME = re.compile(rb"[a-z][A-Z]|[A-Za-z0-9][_-][A-Za-z0-9]|[0-9][a-f]+[0-9]")
_SHORTEST_NAME = 6
_NAME_BYTES = (string.ascii_letters + string.digits + "_-").encode()
_SEPARATORS = bytes(byte if byte in _NAME_BYTES else ord(" ") for byte in range(256))
_MOST_SOURCES = 8  # older ones leave a context before these do

Need = tuple[str, ...]  # the ids of the items that held one name, oldest first
Needs = dict[str, set[Need]]  # by tool call


class Reliance:
    """Reads the live context's texts only once something has left a context, which in most replays is never."""

    def __init__(self, live: Sequence[Item], read: ReadBody, ended: Sequence[Needs] = ()) -> None:
        """`ended` holds the needs of the earlier contexts, oldest first."""
        self._live = live
        self._read = read
        self._ended = ended

    def needs(self, call: Item) -> set[Need]:
        return self._by_call.get(call.id, set())

    @cached_property
    def _by_call(self) -> Needs:
        """What a recorded compaction took, the agent did without. So each context is judged alone."""
        found = needs_in(self._live, self._read)
        for needs in reversed(self._ended):
            found |= needs
        return found


def needs_in(items: Sequence[Item], read: ReadBody) -> Needs:
    """Returns, for each tool call of one context, what it used that only tool calls and results held."""
    used = {item.id: _used_names(item, read) for item in items if item.kind is Kind.TOOL_USE and item.recorded}
    wanted = set().union(*used.values())
    sources: dict[bytes, deque[str]] = defaultdict(lambda: deque(maxlen=_MOST_SOURCES))
    found = {}
    for item in items:
        if not item.recorded or item.kind is Kind.THINKING:
            continue
        if item.kind is Kind.TOOL_USE:
            names = used[item.id] & wanted
            found[item.id] = {tuple(sources[name]) for name in names if name in sources}
            # A path stays in a fold's line, but what the file holds does not.
            wanted.difference_update(_words(" ".join(item.tool.paths)))
            names = names - _file_names(item, Role.EDIT) | _file_names(item, Role.WRITE)
        else:
            names = wanted.intersection(_words(read(item).text)) | _file_names(item, Role.READ)
        if item.kind in (Kind.TOOL_USE, Kind.TOOL_RESULT):
            for name in names:
                sources[name].append(item.id)
        else:
            wanted -= names  # the conversation itself holds these
    return found


def to_fetch(needed: set[Need], is_gone: Callable[[str], bool]) -> Iterator[str]:
    """Yields items that together hold all that is needed and gone, each time the one that holds the most."""
    missing = [need for need in needed if all(map(is_gone, reversed(need)))]
    while missing:
        counts = Counter(source for need in sorted(missing) for source in reversed(need))
        ((best, _),) = counts.most_common(1)
        yield best
        missing = [need for need in missing if best not in need]


def _used_names(call: Item, read: ReadBody) -> set[bytes]:
    details = read(call).details
    texts = [details.target, details.content, *call.tool.paths]
    for edit in details.edits:
        texts += [edit.old, edit.new]
    words = set(_words(" ".join(texts)))
    names = {word for word in words if len(word) >= _SHORTEST_NAME and _NAME.search(word)}
    return names | _file_names(call, Role.EDIT)


def _file_names(item: Item, role: Role) -> set[bytes]:
    """An edit needs the text of its file, which a read or a write gave."""
    if item.tool.role is not role:
        return set()
    return {f"file {path}".encode(errors="replace") for path in item.tool.paths}


def _words(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_SEPARATORS).split()
