"""Tells replies apart where a gateway gives many of them one id."""

from collections import Counter

from ctxvet.session.context import REPEATED_ID


class ReplyNames:
    """Names the lines of replies, in the order of the file.

    The lines of one reply share an id. So do two replies from some gateways; but then a user's turn lies between
    them, and their requests differ in size.
    """

    def __init__(self) -> None:
        self._repeats: Counter[str] = Counter()
        self._id = self._request_id = ""
        self._input = 0
        self._answered = False

    def note_user_turn(self) -> None:
        self._answered = True

    def name(self, reply_id: str, request_id: str, input_tokens: int) -> str:
        """`input_tokens` is 0 for a line without usage."""
        same_request = bool(request_id) and request_id == self._request_id
        resized = self._input > 0 and input_tokens != self._input
        if reply_id != self._id:
            self._input = 0
        elif self._answered and resized and not same_request:
            self._repeats[reply_id] += 1
            self._input = 0
        self._id, self._request_id, self._answered = reply_id, request_id, False
        self._input = input_tokens or self._input
        repeats = self._repeats.get(reply_id)
        return f"{reply_id}{REPEATED_ID}{repeats + 1}" if repeats else reply_id
