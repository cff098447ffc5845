"""Measures what a free summary keeps by having a model write one. Nothing is sent before `measure`."""

from ctxvet.checkpoint import document as doc
from ctxvet.workflow.compact.drafting import Drafter
from ctxvet.workflow.compact.model_drafts import ModelDraft

from .simulator import Simulator

_TEMPLATE = "nine-section"
_ON_ITS_OWN = (
    "This time no program adds the user's messages or rules. Whatever of them the agent still needs "
    f"belongs under {doc.TEMPLATES[_TEMPLATE][0]}."
)
_FILLED_BY_CODE = (doc.CONSTRAINTS, doc.MESSAGES, doc.PINNED)


class TrialSummary:
    def __init__(self, simulator: Simulator, route: str) -> None:
        drafter = Drafter(simulator.opened, simulator.snapshot)
        drafter.keeps_archive = False
        self._simulator, self._draft = simulator, ModelDraft(drafter, route, None, _TEMPLATE, _ON_ITS_OWN)

    def quote(self) -> str:
        return self._draft.quote()

    async def measure(self) -> None:
        sections = doc.parse((await self._draft.write(lambda text: None)).text)
        own = {heading: entries for heading, entries in sections.items() if heading not in _FILLED_BY_CODE}
        self._simulator.judge_by(doc.render(own))
