"""Follows commands across calls: a long one ends in a later poll, and a script may not print how its own ended."""

from msgspec.structs import replace

from ctxvet.session.tools import Outcome, Role
from ctxvet.transcripts.pieces import Piece

from .records import Shown
from .results import exited
from .tools import polled_handle, set_command


class Processes:
    """The commands of one rollout. `polled` receives the command that each poll waits for, by call id."""

    def __init__(self, polled: dict[str, str]) -> None:
        self._polled = polled
        self._waiting: dict[str, Piece] = {}  # shell calls without a result, by call id
        self._running: dict[str, str] = {}  # commands, by the handle that polls name
        self._ended: dict[str, int] = {}  # exit codes that the client displayed, by handle

    def call(self, piece: Piece) -> None:
        if piece.tool.role is not Role.SHELL:
            return
        if command := self._running.get(polled_handle(piece)):
            set_command(piece, command)
            self._polled[piece.tool_use_id] = command
        self._waiting[piece.tool_use_id] = piece

    def shown(self, shown: Shown) -> None:
        if shown.exit_code is not None:
            self._ended[str(shown.process_id)] = shown.exit_code

    def result(self, piece: Piece) -> None:
        call = self._waiting.pop(piece.tool_use_id, None)
        ended, self._ended = self._ended, {}
        if call is None:
            return
        handle = polled_handle(call)
        if piece.tool.outcome is Outcome.RUNNING:
            self._running[piece.tool.handle] = call.details.target
            return
        # A command from an earlier call may end at any time, and says nothing about this one.
        codes = [code for process, code in ended.items() if process == handle or process not in self._running]
        is_unambiguous = piece.tool.exit_code is None and piece.tool.outcome is Outcome.OK and not self._waiting
        if codes and is_unambiguous:
            piece.tool = exited(next(filter(None, codes), 0))
        piece.tool = replace(piece.tool, handle=handle)
