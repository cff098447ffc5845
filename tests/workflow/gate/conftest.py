from tests.support.gated import start  # noqa: F401
from tests.workflow.gate.played import gated, session  # noqa: F401
