"""Rules that a person approved a checkpoint without. An event names them, and only the session holds their words."""

from contextlib import suppress

from ctxvet.checkpoint.memory import rule_fingerprint
from ctxvet.errors import CtxvetError
from ctxvet.secrets import mask_secrets
from ctxvet.store.events import Event
from ctxvet.workflow.sessions.kept import source_of
from ctxvet.workflow.sessions.open_session import OpenSession
from ctxvet.workflow.workspace import Workspace

from .drafting import Drafter

_FINGERPRINT = "fingerprint:"


def without_words(rule: str) -> str:
    return _FINGERPRINT + rule_fingerprint(rule)


def overridden_rules(workspace: Workspace, event: Event) -> tuple[str, ...]:
    """In the person's words, read again from the event's source. One that is not found there stays a fingerprint."""
    words = {}
    if any(rule.startswith(_FINGERPRINT) for rule in event.overridden):
        with suppress(CtxvetError, OSError):
            opened = OpenSession(workspace, source_of(workspace, event).until(event.source_end))
            rules = Drafter(opened, opened.snapshot).evidence.rules.values()
            words = {without_words(rule.text): rule.text for rule in rules}
    return tuple(mask_secrets(words[rule]).text if rule in words else rule for rule in event.overridden)
