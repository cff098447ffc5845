"""Where a session's text may be sent: only where its own client would send it, unless the person names a model."""

import os
import re
from pathlib import Path

from ctxvet.agents.model_access import Endpoint, ModelAccess
from ctxvet.errors import CtxvetError
from ctxvet.ledger.models import known_window
from ctxvet.text import one_line

from .summarizer import Material

_CLOUD_MODEL = re.compile(r"anthropic[./]claude|^arn:|@20\d{6}")  # as Bedrock, Vertex and routers name them


def destination(material: Material, named_model: str = "", client: ModelAccess | None = None) -> tuple[str, Endpoint]:
    """The model and the endpoint. `client` makes the call; with none, the SDK does."""
    session, own = material.session, material.agent.model_access()
    # A client that is not the session's own knows nothing of where that one sends.
    follows_own = own is not None and (client is None or own.program in ("", client.program))
    access = own if own and own.program and follows_own else client or ModelAccess()
    endpoint = access.endpoint(material.project)
    if endpoint.cloud and client is None:
        raise CtxvetError(f"this session's client uses {endpoint.cloud}: use the {access.program} summarizer")
    _refuse_unfollowed_settings(material, access, endpoint)
    if named_model:
        return named_model, endpoint
    model = material.settings.summarizer.model or session.model.removesuffix("[1m]")
    if not model:
        raise CtxvetError("this transcript names no model: name one with --model")
    same_host = own is not None and own.endpoint(material.project).host == endpoint.host
    # Another vendor's model is reached through a gateway or not at all.
    is_anthropics = known_window(session.model) and not _CLOUD_MODEL.search(session.model)
    served = not session.model or is_anthropics or endpoint.is_custom or endpoint.cloud
    if not (follows_own and same_host and served):
        raise CtxvetError(
            f"this session ran on {one_line(session.model, 60) or 'its model'} through {material.agent.name}, "
            f"which is not known to send it to {one_line(endpoint.host)}. "
            "To send it there all the same, name a model with --model"
        )
    return model, endpoint


def _refuse_unfollowed_settings(material: Material, access: ModelAccess, endpoint: Endpoint) -> None:
    """A file from elsewhere can name any folder, so that folder's settings may stop a call but not direct it.

    So may those above a folder that is gone, such as a worktree that was removed.
    """
    cwd = Path(material.session.cwd)
    if material.project or not (cwd.is_absolute() and material.session.cwd.isprintable()):
        return
    folders = [cwd] if os.path.isdir(cwd) else filter(os.path.isdir, cwd.parents)  # noqa: PTH112 (long names)
    for folder in folders:
        if (host := access.endpoint(folder).host) != endpoint.host:
            raise CtxvetError(
                f"the settings in {one_line(str(folder))} send this session to {one_line(host)}. They are followed "
                "only for a session in the agent's own folder whose project folder still exists"
            )
