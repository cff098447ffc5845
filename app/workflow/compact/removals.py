"""What the person took out of a draft, which approval must not write anywhere else."""

import re

from msgspec import Struct

from ctxvet.checkpoint.draft import Draft
from ctxvet.secrets import find_secrets, mask_secrets
from ctxvet.session.reference import UUID_SHAPE
from ctxvet.summarizers import registry

from .drafting import Drafter

_WORD = re.compile(r"\w+")
_SHORTEST_SECRET = 8  # a shorter text would be found all over a session
_UNBROKEN = re.compile(r"[\w+=!@#$%^&*~-]{10,500}", re.ASCII)
_DIGITS_THEN_LETTER = re.compile(r"\d[A-Za-z]")
_GIT_OR_UUID = re.compile(r"[0-9a-f]{10,12}|[0-9a-f]{40}|" + UUID_SHAPE)


class Removals(Struct, frozen=True):
    """The difference between what a draft offered and what was approved."""

    words: frozenset[str] = frozenset()  # only those that the person had typed
    secrets: tuple[str, ...] = ()

    @classmethod
    def of(cls, drafter: Drafter, draft: Draft) -> "Removals":
        """The local draft stands for what was offered. Every draft offers the person's words as that one does."""
        offered, typed = drafter.local().text, "\n".join(drafter.evidence.prompts)
        approved = "\n".join([draft.text, *drafter.opened.notes.pins().values()])
        if set(offered.split("\n")) <= set(approved.split("\n")):
            return cls()
        words = set(_WORD.findall(typed)).intersection(_WORD.findall(offered)).difference(_WORD.findall(approved))
        # By line, for a transcript holds a line break in another form.
        found = [*find_secrets(offered), *_own_keys(offered, typed)]
        lines = (line.strip() for secret in found for line in secret.splitlines())
        secrets = {line for line in lines if len(line) >= _SHORTEST_SECRET and line not in approved}
        if draft.header.summarizer != registry.LOCAL.name:
            secrets = {secret for secret in secrets if secret in typed}
        return cls(frozenset(words), tuple(sorted(secrets, key=len, reverse=True)))

    def blank(self, text: str) -> str:
        """Overwrites the secrets, also where a quotation cuts a secret short, which an editor's replace-all misses."""
        for secret in self.secrets:
            text = text.replace(secret, "*" * len(secret))
            for quoted in re.findall(rf"{re.escape(secret[:_SHORTEST_SECRET])}[^\s…]{{0,4000}}…", text):
                if secret.startswith(quoted.removesuffix("…")):
                    text = text.replace(quoted, "…")
        return text

    def title(self, title: str) -> str:
        """A title is mostly the start of the first prompt. It ends before the first word that was removed."""
        for word in _WORD.finditer(title):
            cut_short = title[word.end() :] == "…"
            if word[0] in self.words or (cut_short and any(gone.startswith(word[0]) for gone in self.words)):
                start = title[: word.start()].rpartition(" ")[0]
                return mask_secrets(f"{start} …").text if start else ""
        return mask_secrets(title).text


def _own_keys(offered: str, typed: str) -> set[str]:
    """A service's own keys have no known shape. A jumble of letters and digits that the person typed counts as one."""
    words = set(_UNBROKEN.findall(typed)).intersection(_UNBROKEN.findall(offered))
    return {word for word in words if len(_DIGITS_THEN_LETTER.findall(word)) > 2 and not _GIT_OR_UUID.fullmatch(word)}
