"""How each entry that code writes begins. That is how it is known again in the next round."""

# The state of the work, which `readback` takes in again.
CHANGED, MOVED, COMMIT, BRANCH = "- Changed ", "- By the shell:", "- Commit ", "- On branch "
TEST_RUN, FAILED, WORKS, RUNNING = "- Last test run", "- Failed: ", "- Commands that work:", "- Running"
TODO = "- To do"
# The person's words.
ANSWERED, OLDER = "- The user answered: ", "- Older messages that did not fit are archived at "
REVOKED = "\n  - The user said later: "
# The account.
TASK, FIRST, EARLIER, LATEST = "- Task: ", "- First request: ", "- Request before that: ", "- Latest request: "
BRIEF = "- Brief from another agent"
CURRENT, STALE, GUESS = "- [current] ", "- [stale] ", "- [guess] "
CHOSE, ASKED, PLAN = "- The agent chose: ", "- The agent asked: ", "- The approved plan"
TRIED, REJECTED, RULED_OUT = "- Tried ", "- The user rejected ", "- Correction: "
OBJECTED = "- The user objected: "
READ, REPORT, NATIVE = "- Read: ", "- Subagent report", "- The client's earlier summary"
LAST_REPLY, STEPS = "- The agent's latest full reply", "- The agent's last steps"
FAILING, NEXT, WAITING = "- Tests are failing", "- Next: ", "- Waiting for the user"
ABOUT_EXCERPTS, EXCERPT = "- Lines that the work is likely to need", "- From "
# Only version 0.1 wrote these.
EDIT, CONTINUE = "- Last edit, ", "- Continue "

OF_CALLS = (MOVED, TEST_RUN, FAILED, WORKS, RUNNING, TRIED, REJECTED, STEPS)
# They tell of the moment of drafting, and are never carried into a later checkpoint.
PASSING = (FAILING, NEXT, WAITING, STEPS, EDIT, CONTINUE)
# How many entries with each opening a section keeps, the newest first, so that nothing piles up.
MOST = {
    **dict.fromkeys((BRIEF, TASK, FIRST, EARLIER, LATEST, LAST_REPLY, PLAN, READ, NATIVE), 1),
    CURRENT: 14,
    STALE: 4,
    GUESS: 2,
    CHOSE: 4,
    ASKED: 3,
    TRIED: 4,
    REJECTED: 3,
    OBJECTED: 3,
    RULED_OUT: 4,
    REPORT: 3,
}
ALL = (*MOST, *PASSING, CHANGED, COMMIT, TODO, FAILED, TEST_RUN, ANSWERED, OLDER)
