"""The lesson's panel, at the foot of whichever screen is on top."""

from textual.content import Content
from textual.geometry import Size

from ctxvet.widgets.canvas import Canvas
from ctxvet.widgets.lines import Line, wrap

_WIDEST = 130


class Coach(Canvas):
    """As tall as its text."""

    def __init__(self) -> None:
        super().__init__(id="coach")
        self.text: Line = []

    def say(self, title: str, text: Line, keys: str) -> None:
        self.text, self.border_title, self.border_subtitle = text, Content(title), Content(keys)
        self.show(lambda width, height: self._rows(width))
        self.refresh(layout=True)

    def _rows(self, width: int) -> list[Line]:
        return wrap(self.text, min(width, _WIDEST))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._rows(width))
