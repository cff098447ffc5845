"""The tags in which the client wraps its own text."""

import re

from ctxvet.session.tools import CallOutcome, ToolFacts
from ctxvet.transcripts.pieces import without_host_instructions

# The client puts these on lines of their own. Inside a sentence, the person is quoting one.
_WRAPPER = re.compile(
    r"(?:^|(?<=>))[ \t]{0,40}<(system-reminder|ide_\w+|user-prompt-submit-hook|browser_instruction"
    r"|browser(?= tabGroupId=)|artifact-(?:view|start)-context)(?: [^>\n]{0,500})?>",
    re.MULTILINE,
)
_EXIT_CODE = re.compile(r"(?:exit code |<exit_code>)(-?\d{1,3})\)?(?:</exit_code>|\.?\Z)")
_OUTCOMES = {
    "completed": CallOutcome.OK,
    "failed": CallOutcome.FAILED,
    "killed": CallOutcome.STOPPED,
    "stopped": CallOutcome.STOPPED,
}


def unwrapped(text: str) -> str:
    """Returns the text without the reminders and the editor's context that the client adds to what the person wrote."""
    text = without_host_instructions(text)
    kept, position = [], 0
    while "<" in text and (opening := _WRAPPER.search(text, position)):
        closing = f"</{opening[1]}>"
        end = text.find(closing, opening.end())
        if end < 0:
            break
        kept.append(text[position : opening.start()])
        position = end + len(closing)
    return "".join([*kept, text[position:]])


def element(text: str, tag: str) -> str:
    """Returns what lies between a tag's first opening and its last closing."""
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip()


def job_ending(status: str, summary: str, handle: str) -> ToolFacts:
    """Returns how a background job stands. Without a status that says it ended, it runs."""
    found = _EXIT_CODE.search(summary)
    code = int(found[1]) if found else None
    outcome = CallOutcome.FAILED if code and status == "completed" else _OUTCOMES.get(status, CallOutcome.RUNNING)
    return ToolFacts(outcome=outcome, exit_code=code, handle=handle)
