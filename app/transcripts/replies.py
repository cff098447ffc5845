"""Tells replies apart where a gateway gives many of them one id."""

from msgspec import Struct

from ctxvet.session.context import REPEATED_ID


class ReplyNames(Struct):
    """Names the lines of replies, in the order of the file.

    The lines of one reply share an id. So do two replies from some gateways; but then a user's turn lies between
    them, and their requests differ in size or, where usage is missing, the first had stopped.
    """

    _repeats: dict[str, int] = {}
    _id: str = ""
    _request_id: str = ""
    _input: int = 0
    _answered: bool = False
    _stopped: bool = False

    def note_user_turn(self) -> None:
        self._answered = True

    def name(self, reply_id: str, request_id: str, input_tokens: int, stopped: bool) -> str:
        """`input_tokens` is 0 for a line without usage, and `stopped` says whether it has a stop reason."""
        same_request = bool(request_id) and request_id == self._request_id
        is_another = input_tokens != self._input if self._input else self._stopped
        if reply_id != self._id:
            self._input = 0
        elif self._answered and is_another and not same_request:
            self._repeats[reply_id] = self._repeats.get(reply_id, 0) + 1
            self._input = 0
        self._id, self._request_id, self._answered = reply_id, request_id, False
        self._input, self._stopped = input_tokens or self._input, stopped
        repeats = self._repeats.get(reply_id)
        return f"{reply_id}{REPEATED_ID}{repeats + 1}" if repeats else reply_id
