"""Moves about a session: to a call, a compaction, an item or a view, and back."""

from collections.abc import Callable

from ctxvet.screens.base import Page
from ctxvet.session.context import History
from ctxvet.views.inspector.messages import MessageFilter
from ctxvet.views.inspector.outline import Place, View
from ctxvet.workflow.sessions.open_session import OpenSession, Snapshot

from .state import Store


class Navigator:
    """Changes where the inspector looks. `select` puts the list's cursor on an item, and says whether it could."""

    def __init__(self, page: Page, opened: OpenSession, store: Store, select: Callable[[str], bool]) -> None:
        self._page, self._opened, self._store, self._select = page, opened, store, select

    def show(self, place: Place, way_back: Place | None = None) -> None:
        query, sought = place.query or self._store.state.query, place.query if place.item else ""
        self._store.change(
            view=place.view, trail=place.trail, query=query, sought=sought, zoomed=False, way_back=way_back
        )
        if place.item:
            self._go_to_item(place.item, place.call)
        elif place.call:
            self.go_to_call(place.call)

    def follow(self, place: Place) -> None:
        """Shows where a row leads. Going back returns to that row."""
        state = self._store.state
        here = Place(view=state.view, trail=state.trail, call=state.call)
        self.show(place, here if place.view is not state.view and state.view is not View.MESSAGES else None)

    def go_back(self, place: Place) -> None:
        self.go_to_call(place.call)
        self._store.change(view=place.view, trail=place.trail, sought="", way_back=None)

    def go_to_call(self, number: int | None, then: Callable[[Snapshot], object] = lambda snapshot: None) -> None:
        """Goes to a call, or with None to the present. The timeline's cursor moves at once."""
        if number is None:
            self._page.cancel("call")
            self._store.change(call=None, past=None)
            return

        def arrive(snapshot: Snapshot) -> None:
            self._store.change(past=snapshot)
            then(snapshot)

        self._store.change(call=number, browsing=False)
        self._page.background("call", lambda: self._opened.at(number), arrive, self._give_up)

    def step(self, calls: int) -> None:
        if (history := self._history()) and history.calls:
            number = max((self._store.state.call or len(history.calls) + 1) + calls, 1)
            self.go_to_call(number if number <= len(history.calls) else None)

    def step_compaction(self, direction: int) -> None:
        """Goes to the last call before a compaction, where the context was fullest."""
        if not (history := self._history()):
            return
        here = self._store.state.call or len(history.calls) + 1
        ahead = [last for last, _ in history.compactions if last and (last - here) * direction > 0]
        if ahead:
            self.go_to_call(min(ahead) if direction > 0 else max(ahead))
        else:
            self._page.tell(f"There is no {'later' if direction > 0 else 'earlier'} compaction.")

    def go_to_biggest_jump(self) -> None:
        def select_cause(snapshot: Snapshot) -> None:
            added = [entry for entry in snapshot.entries if entry.round == snapshot.entries[-1].round]
            if added:
                self._reveal(max(added, key=lambda entry: entry.tokens).item.id)

        if (history := self._history()) and len(calls := history.calls) > 1:
            index = max(range(1, len(calls)), key=lambda index: calls[index].input - calls[index - 1].input)
            self._store.change(view=View.MESSAGES, trail=())
            self.go_to_call(index + 1, select_cause)

    def _history(self) -> History | None:
        state = self._store.state
        if not state.history:
            self._page.tell(state.failures.get("index", "The history is still being indexed."))
        return state.history

    def _go_to_item(self, item_id: str, call: int | None) -> None:
        """Looks in the context that is shown, then in the present, and then where `call` sent or wrote it."""
        if self._reveal(item_id):
            return

        def find() -> Snapshot | None:
            count = len(self._opened.history().calls)
            numbers = [number for number in (call, call + 1) if number <= count] if call else []
            if _holds(live := self._opened.refresh(), item_id):
                return live
            past = (self._opened.at(number) for number in numbers)
            holder = next((snapshot for snapshot in past if _holds(snapshot, item_id)), None)
            return holder or (self._opened.at(numbers[0]) if numbers else None)

        def arrive(snapshot: Snapshot | None) -> None:
            if snapshot is None:
                self._page.tell("That message is no longer in the context.")
                return
            past = snapshot if snapshot.call else None
            self._store.change(call=snapshot.call, past=past, live=self._opened.snapshot)
            self._reveal(item_id)

        self._page.background("call", find, arrive, self._give_up)

    def _reveal(self, item_id: str) -> bool:
        if self._select(item_id):
            return True
        self._store.change(filter=MessageFilter())
        return self._select(item_id)

    def _give_up(self, message: str) -> None:
        self._page.complain(message)
        past = self._store.state.past
        self._store.change(call=past.call if past else None)


def _holds(snapshot: Snapshot, item_id: str) -> bool:
    return any(item.id == item_id for item in snapshot.session.items)
