"""Moved to `workflow/holds.py`."""

from ctxvet.store.mailbox import Hold as Request  # noqa: F401
from ctxvet.workflow.holds import *  # noqa: F403
from ctxvet.workflow.holds import reject as close_request  # noqa: F401
