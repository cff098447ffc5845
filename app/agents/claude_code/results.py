"""What a tool result says: how the call ended, and whether the person or a subagent speaks in it."""

import re
import textwrap

from msgspec.structs import replace

from ctxvet.session.items import Author, Item, Topic
from ctxvet.session.tools import CallDetails, CallOutcome, Role, ToolFacts
from ctxvet.transcripts.fields import string
from ctxvet.transcripts.pieces import Piece

from .records import TranscriptRecord
from .wording import element, job_ending, unwrapped

_REJECTED = r"The user doesn't want to|Permission for this tool use was denied|User chose to stay in plan mode"
_ANSWERED = (
    r"(?:User has answered your questions?|Your questions? ha(?:ve|s) been answered|The user (?:answered|responded)): "
)
# How a result starts if it holds the person's words.
_WORDS_IN_RESULT = re.compile(f"(?P<rejected>{_REJECTED})|{_ANSWERED}")
# The terminal's wording, and the two of the editor extension.
_FEEDBACK = re.compile(r"[Tt]he user said:\n|reason for the rejection:|(?=Comments on the plan:\n)")
_FEEDBACK_FOOTER = "\n\nNote: The user's next"
_CLARIFY = "The user wants to clarify"
_EARLY_ANSWER = re.compile(r'^- ("[^\n]*")\n\s*Answer: ([^\n]*)', re.MULTILINE)
_ANSWER_FOOTER = re.compile(r"\. (?:You can now continue|Read the answers)[^\n\"]*\Z")

_REFUSED = re.compile(
    r"<tool_use_error>|Permission (?:to|for(?! this tool use was denied)|denied by) |PreToolUse:"
    r"|This (?:Bash )?command (?:requires|contains)|Claude requested permissions"
    r"|[^\n]{0,300} was blocked\. For security"
)
_EXIT_CODE = re.compile(r"Exit code:? (\d{1,3})\b")
_CUT_SHORT = re.compile(r"(?:Exit code \d+\n)?(?:Command timed out|Command was aborted)")
_INTERRUPTED = re.compile(r"(?:Exit code \d+\n)?\[Request interrupted|The user doesn't want to take this action")
_STARTED = re.compile(
    r"Command (?:running in|was|did not complete|exceeded)[^\n]{0,120}?background[^\n]{0,60}?ID: ([\w-]+)"
    r"|(?:Workflow|Monitor) (?:launched|started)[^\n]{0,40}?(?:ID:|task) ([\w-]+)"
    r"|(?:Async agent launched|Spawned successfully)(?:.{0,400}?(?:agentId|agent_id): ([\w@-]+))?",
    re.DOTALL,
)
_JOB_OUTPUT = ("<status>", "<retrieval_status>")
_JOB_STOPPED = re.compile(r'\{(?:"success":true,)?"message":"Successfully (?:killed|stopped)')
_TODO_CREATED = re.compile(r"Task #(\w+) created")
_PLAN_FILE = re.compile(r"[/\\]plans[/\\][a-z\d]+(?:-[a-z\d]+)+\.md\Z")
_PLAN_APPROVED = ("User has approved your plan", "User has approved the plan", "User has approved exiting plan")
_PLAN_HEADING = re.compile(r"\n(?:## Approved Plan[^\n]{0,40}|The plan as the user edited it):\n")
_NOTE_OPENING = "\n<system-reminder>"
_REPORT_OPENING, _REPORT_FOOTER = "[Subagent hand-back]", "\nagentId: "


def read_result(result: Piece, record: TranscriptRecord) -> None:
    """Sets the facts of a result from its text and its record."""
    if result.tool.outcome is CallOutcome.FAILED:
        result.tool = _failure(result.text, record)
    elif result.text.startswith(_JOB_OUTPUT):
        _read_job_output(result)
    else:
        result.tool = _success(result.text) or result.tool
        _read_report(result)
    output, has_note, _ = result.text.partition(_NOTE_OPENING)
    if output.startswith(_PLAN_APPROVED):
        result.details = CallDetails(content=_approved_plan(output))
    elif has_note and not result.details.content:
        result.details = CallDetails(content=output)
    result.words = _words(result, record)


def lasting(result: Item) -> Item:
    """On resuming, the client rebuilds its scheduled jobs and its older to-do list from the calls that made them."""
    facts = result.tool
    if facts.outcome is CallOutcome.OK and facts.name in ("CronCreate", "CronDelete"):
        return replace(result, topic=Topic.LIVE_STATE)
    if facts.outcome is CallOutcome.OK and facts.name == "TodoWrite":
        return replace(result, topic=Topic.NONE if facts.completes_all_todos else Topic.LIVE_STATE, series="todo list")
    if facts.outcome is CallOutcome.OK and _holds_the_plan(result):
        return replace(result, topic=Topic.LIVE_STATE, series="plan")
    return result


def _holds_the_plan(result: Item) -> bool:
    """The client's own compaction attaches the plan again, approved or not."""
    return result.tool.role is Role.PLAN or (result.tool.name == "Write" and bool(_PLAN_FILE.search(result.path)))


def _failure(text: str, record: TranscriptRecord) -> ToolFacts:
    found = _EXIT_CODE.match(text)
    return ToolFacts(outcome=_cause(text, record), exit_code=int(found[1]) if found else None)


def _cause(text: str, record: TranscriptRecord) -> CallOutcome:
    """The record's fields count first, since the client words an interrupt like a rejection."""
    denial, decision = record.tool_denial_kind, record.permission_decision
    if record.tool_call_ended == "stopped_during_run" or denial == "interrupted" or _INTERRUPTED.match(text):
        return CallOutcome.INTERRUPTED
    was_denied = string(decision, "decision") == "reject"
    by_person = record.holds_persons_words is True or (was_denied and string(decision, "source").startswith("user"))
    if by_person or denial == "user-rejected":
        return CallOutcome.REJECTED
    if denial or was_denied or _REFUSED.match(text):
        return CallOutcome.REFUSED
    if re.match(_REJECTED, text):
        return CallOutcome.REJECTED
    return CallOutcome.STOPPED if _CUT_SHORT.match(text) else CallOutcome.FAILED


def _success(text: str) -> ToolFacts | None:
    if started := _STARTED.match(text):
        return ToolFacts(outcome=CallOutcome.RUNNING, handle=started[started.lastindex] if started.lastindex else "")
    if _JOB_STOPPED.match(text):
        return ToolFacts(outcome=CallOutcome.STOPPED)
    if created := _TODO_CREATED.match(text):
        return ToolFacts(handle=created[1])
    return None


def _approved_plan(text: str) -> str:
    heading = _PLAN_HEADING.search(text)
    return text[heading.end() :].strip() if heading else ""


def _read_job_output(result: Piece) -> None:
    head = re.split(r"<(?:output|stdout|stderr)>", result.text[:1000])[0]
    result.tool = job_ending(element(head, "status"), head, element(head, "task_id"))
    if result.tool.outcome is CallOutcome.OK and element(head, "task_type").endswith("agent"):
        result.author, result.topic = Author.OTHER_AGENT, Topic.REPORT
        result.details = CallDetails(content=element(result.text, "output"))


def _read_report(result: Piece) -> None:
    """Sets a subagent's own words as the content, without the client's frame around them."""
    footer = result.text.rfind(_REPORT_FOOTER, -600)
    report = result.text[:footer] if footer >= 0 else result.text
    if report.startswith(_REPORT_OPENING):
        result.details = CallDetails(content=textwrap.dedent(report.partition("\n")[2]).strip())
    elif footer >= 0:
        result.details = CallDetails(content=report.strip())


def _words(result: Piece, record: TranscriptRecord) -> str:
    """Returns feedback on a rejected call, or answers to questions. Only the client starts a result this way."""
    opening = _WORDS_IN_RESULT.match(result.text)
    if not opening:  # an editor's permission dialog hands over the person's text with nothing around it
        is_feedback = record.holds_persons_words is True and result.tool.never_ran
        return unwrapped(result.text).strip() if is_feedback else ""
    if not opening["rejected"]:
        return _ANSWER_FOOTER.sub("", unwrapped(result.text[opening.end() :]).rstrip())
    said = _FEEDBACK.search(result.text)
    if not said or not result.tool.never_ran:
        return ""
    feedback = unwrapped(result.text[said.end() :]).partition(_FEEDBACK_FOOTER)[0].strip()
    if feedback.startswith(_CLARIFY):
        return ", ".join(f'{question}="{answer}"' for question, answer in _EARLY_ANSWER.findall(feedback))
    return feedback
