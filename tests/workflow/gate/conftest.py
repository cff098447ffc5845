from tests.support.gated import start  # noqa: F401
