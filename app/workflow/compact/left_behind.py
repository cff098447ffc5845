"""What a person is told before an approval writes a new session."""

from ctxvet.workflow.sessions.open_session import OpenSession


def not_carried(opened: OpenSession) -> list[str]:
    """What of the session's state the new one would lack. Through the gate the session stays the same one."""
    sentences = opened.agent.not_carried(opened.transcript)
    if not sentences or opened.workspace.out:
        return sentences
    from ctxvet.workflow.holds import is_gated

    return [] if is_gated(opened) else sentences
