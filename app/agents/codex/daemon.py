"""Finishes what a hook cannot: it runs once the stopped turn has ended, as `python -m` on this module.

Codex stores a prompt that was typed during a hold only when the turn ends. So that prompt is passed on from here:
to the same thread, through the daemon that Codex runs on, or else to the new thread that the approval wrote.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from websockets.exceptions import WebSocketException
from websockets.sync.client import unix_connect

from ctxvet.errors import CtxvetError
from ctxvet.transcripts.fields import Fields, at, string, tables
from ctxvet.transcripts.lines import LineFile, dump_line, load_exactly

from . import discovery

Call = Callable[..., Any]  # takes a method of the daemon and its parameters

_SOCKET = "app-server-control/app-server-control.sock"
_PATIENCE = 60  # seconds
_POLL_SECONDS = 0.02


@contextmanager
def connect(home: Path, thread: str) -> Iterator[Call]:
    """Yields a function that calls the daemon about one thread."""
    with unix_connect(str((home / _SOCKET).resolve()), max_size=None, compression=None) as socket:

        def call(method: str, **params: object) -> Any:
            socket.send(json.dumps({"id": method, "method": method, "params": {"threadId": thread} | params}))
            while (message := json.loads(socket.recv(_PATIENCE))).get("id") != method:
                pass
            if "error" in message:
                raise CtxvetError(f"Codex refused {method}: {string(message, 'error', 'message')}")
            return message["result"]

        call("initialize", clientInfo={"name": "ctxvet", "version": "1"}, capabilities={"experimentalApi": True})
        yield call


def can_substitute(home: Path, thread: str) -> bool:
    """Tells whether the daemon runs the thread, and has nothing running for it that emptying it would end."""
    if sys.platform == "win32":  # Python has no Unix sockets there.
        return False
    with suppress(OSError, WebSocketException, CtxvetError, LookupError), connect(home, thread) as call:
        loaded = {id: call("thread/read", threadId=id)["thread"] for id in call("thread/loaded/list")["data"]}
        has_subagents = any(other.get("parentThreadId") == thread for other in loaded.values())
        is_ready = at(loaded, thread, "historyMode") == "paginated" and at(loaded, thread, "status", "type") == "active"
        return is_ready and not has_subagents and not call("thread/backgroundTerminals/list")["data"]
    return False


def finish_later(home: Path, rollout: Path, **job: object) -> None:
    """Starts the process that outlives the hook. `job` has the `items` for this thread, or else the `new` rollout."""
    job |= {"home": str(home), "rollout": str(rollout), "position": rollout.stat().st_size}
    if "items" in job:
        with connect(home, discovery.thread_id(rollout)) as call:
            job["has_goal"] = at(call("thread/goal/get"), "goal", "status") == "active"
            if job["has_goal"]:  # It would start the next turn at once.
                call("thread/goal/set", status="paused")
    command = [sys.executable, "-P", "-m", __name__]
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
    assert child.stdin
    with child.stdin as pipe:
        pipe.write(json.dumps(job).encode())


def _substitute(call: Call, job: Fields) -> None:
    def turn_has_ended() -> bool:
        return any(turn["status"] != "inProgress" for turn in call("thread/turns/list", limit=1)["data"])

    rollout = Path(job["rollout"])
    _wait_until(turn_has_ended)
    first = call("thread/turns/list", limit=1, sortDirection="asc", itemsView="notLoaded")["data"][0]
    call("thread/revert", beforeTurnId=first["id"])
    # What stands before the first turn could never be taken out again. Our hook stops this one while it is empty.
    with suppress(OSError, CtxvetError):  # The thread is empty now, and must be filled whatever happens.
        call("thread/compact/start")
        # The daemon lists a turn that has only just begun as interrupted, so the turn's own record must tell first.
        _wait_until(lambda: _is_stopped(discovery.newest_segment(rollout), 0))
        _wait_until(turn_has_ended)
    typed = [record["payload"] for record in _records_since(rollout, job["position"]) if _is_prompt(record)]
    for item in [*job["items"], *typed]:  # Together, their images could pass the limit of one message.
        call("thread/inject_items", items=[item])
    if job["goes_on"] or typed:
        call("turn/start", input=[])


def _pass_on(job: Fields) -> None:
    rollout, position = Path(job["rollout"]), job["position"]
    _wait_until(lambda: _is_stopped(rollout, position))
    new = LineFile(Path(job["new"]))
    new.poll()
    last = load_exactly(next(new.backward(new.end))[1])
    with new.path.open("ab") as file:
        for number, record in enumerate(filter(_is_prompt, _records_since(rollout, position)), 1):
            record.pop("ordinal", None)
            file.write(dump_line(record | ({"ordinal": last["ordinal"] + number} if "ordinal" in last else {})))


def _is_stopped(rollout: Path, position: int) -> bool:
    return any(at(record, "payload", "type") == "turn_aborted" for record in _records_since(rollout, position))


def _records_since(rollout: Path, position: int) -> list[Fields]:
    file = LineFile(rollout)
    file.poll()
    return tables([load_exactly(line) for _, line in file.forward(position, file.end)])


def _is_prompt(record: Fields) -> bool:
    return string(record, "type") == "response_item" and string(record, "payload", "role") == "user"


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(_POLL_SECONDS)


def _main() -> None:
    job = json.load(sys.stdin.buffer)
    if "new" in job:
        _pass_on(job)
        return
    with connect(Path(job["home"]), discovery.thread_id(Path(job["rollout"]))) as call:
        try:
            _substitute(call, job)
        finally:
            if job["has_goal"]:
                call("thread/goal/set", status="active")


if __name__ == "__main__":
    _main()
