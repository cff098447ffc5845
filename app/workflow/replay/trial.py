"""Measures what a free summary keeps by having a model write one. Nothing is sent before `measure`."""

from ctxvet.checkpoint import document as doc
from ctxvet.summarizers.summarizer import Options
from ctxvet.workflow.compact.draft_job import DraftJob
from ctxvet.workflow.compact.drafting import Drafter

from .simulator import Simulator

_TEMPLATE = "nine-section"
_ON_ITS_OWN = (
    "This time no program adds the user's messages or rules. Whatever of them the agent still needs "
    f"belongs under {doc.TEMPLATES[_TEMPLATE][0]}."
)


class TrialSummary:
    """One summary of the live context, by which a simulator judges the rules."""

    def __init__(self, simulator: Simulator, route: str) -> None:
        drafter = Drafter(simulator.opened, simulator.snapshot)
        self._simulator = simulator
        self._draft = DraftJob(drafter, route, Options(_TEMPLATE, instructions=_ON_ITS_OWN))

    def quote(self) -> str:
        return str(self._draft.quote())

    async def measure(self) -> None:
        """Only the model's own sections are judged, without what code would add to a checkpoint."""
        job = self._draft
        sections = await job.summarizer.write(job.drafter.material, job.options, lambda text: None)
        self._simulator.verdicts.judge_by(doc.render(sections))
