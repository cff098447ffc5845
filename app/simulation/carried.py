"""The person's words that code takes through a replay's summaries, as it would through real checkpoints."""

from collections.abc import Iterable

from ctxvet.checkpoint.evidence import Evidence, gather
from ctxvet.checkpoint.words import carry_words
from ctxvet.ledger.estimator import Family, estimate
from ctxvet.session.items import Item, ReadBody, Topic
from ctxvet.settings import CheckpointSettings

_OPENING = 40  # characters, which a shortened prompt still starts with


def holds_words(item: Item) -> bool:
    """A prompt, or a checkpoint from the file that carries earlier ones."""
    return item.typed or (item.topic is Topic.CHECKPOINT and item.recorded)


class CarriedWords:
    """Reads each prompt once, so that a summary costs no more for being the hundredth."""

    def __init__(self, read: ReadBody, settings: CheckpointSettings, family: Family, with_prompts: bool) -> None:
        self._read, self._settings, self._family, self._with_prompts = read, settings, family, with_prompts
        self._evidence = Evidence("")
        self.text = ""
        self.tokens = 0

    @property
    def rules(self) -> list[str]:
        return list(self._evidence.rules)

    def add(self, summarised: Iterable[Item]) -> None:
        if not (spoken := list(filter(holds_words, summarised))):
            return
        known, new = self._evidence, gather(spoken, self._read, "")
        known.rules.update(new.rules)
        if self._with_prompts:
            known.prompts.update(new.prompts)
            known.answers.extend(new.answers)
        words = carry_words(known, self._settings, self._family, lambda text: "archive")
        self.text = "\n".join([*words.constraints, *words.answers, *words.messages])
        self.tokens = estimate(self.text, self._family)
        self._forget({found.source for found in words.left_out})

    def _forget(self, over_budget: set[str]) -> None:
        """A prompt that one checkpoint had no room for is not in the next."""
        prompts = self._evidence.prompts
        for key, prompt in list(prompts.items()):
            if prompt.source in over_budget and prompt.text[:_OPENING] not in self.text:
                del prompts[key]
