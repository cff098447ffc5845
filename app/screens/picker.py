"""Until the app imports the board itself."""

from .board.screen import BoardScreen as PickerScreen

__all__ = ["PickerScreen"]
