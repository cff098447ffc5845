"""The command palette, made safe against keys and clicks that come before it is ready or after it is gone."""

from textual.command import CommandList, CommandPalette

from .base import Stacked


class Commands(CommandPalette, Stacked[None]):
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "command_list" or any(found.size and found.option_count for found in self.query(CommandList))
