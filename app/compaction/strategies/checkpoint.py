"""Checkpoint: one text replaces all but the last rounds."""

from msgspec.structs import replace

from ctxvet.compaction.cut import cuts
from ctxvet.compaction.room import assumed_checkpoint

from .strategy import Context, Proposal, Selector, Strategy


class Checkpointing(Strategy):
    """Its plan holds only the size of the text, which serves previews and replays. A draft has the text."""

    key = title = "checkpoint"
    meaning = "A record that you review replaces all but the last rounds."

    def propose(self, context: Context, selector: Selector | None = None) -> Proposal:
        if not cuts(context.entries):
            return Proposal(context.base, {})
        checkpoint = assumed_checkpoint(context.entries, context.settings, context.trigger)
        return Proposal(replace(context.base, checkpoint=checkpoint), {})
