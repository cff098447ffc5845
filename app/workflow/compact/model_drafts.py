"""Going away once its callers have moved to `draft_job`."""

from ctxvet.summarizers.summarizer import Options

from .draft_job import DraftJob
from .draft_job import exact_size as exact_size
from .drafting import Drafter


class ModelDraft:
    """Use `DraftJob`."""

    def __init__(
        self,
        drafter: Drafter,
        route: str,
        model: str | None = None,
        template: str | None = None,
        instructions: str | None = None,
    ) -> None:
        self._job = DraftJob(drafter, route, Options(template or "", model or "", instructions or ""))
        self.drafter, self.write = drafter, self._job.write
        self.model = model or drafter.snapshot.session.model

    def quote(self) -> str:
        return str(self._job.quote())
