"""How each entry that code writes begins. That is how it is known again in the next round."""

CHANGED, TODO, FAILED, TEST_RUN = "- Changed ", "- To do", "- Failed: ", "- Last test run"
ANSWERED, OLDER = "- The user answered: ", "- Older messages that did not fit are archived at "
TASK, FIRST, LATEST = "- Task: ", "- First request: ", "- Latest request: "
CURRENT, STALE, GUESS = "- [current] ", "- [stale] ", "- [guess] "
CHOSE, ASKED, PLAN = "- The agent chose: ", "- The agent asked: ", "- The approved plan"
COMMIT, READ, EDIT = "- Commit ", "- Read: ", "- Last edit, "
REPORT, NATIVE = "- Subagent report", "- The client's earlier summary"
LAST_REPLY, STEPS = "- The agent's latest full reply", "- The agent's last steps"
WORKS, RUNNING = "- Commands that work", "- Running"
FAILING, CONTINUE = "- Tests are failing", "- Continue "

# How many entries with each opening a section keeps, the newest first, so that nothing piles up.
MOST = {
    **dict.fromkeys((TASK, FIRST, LATEST, LAST_REPLY, STEPS, PLAN, READ, NATIVE, FAILING, CONTINUE), 1),
    CURRENT: 12,
    STALE: 8,
    GUESS: 3,
    CHOSE: 8,
    ASKED: 6,
    COMMIT: 12,
    REPORT: 3,
    EDIT: 3,
}
ALL = (*MOST, CHANGED, TODO, FAILED, TEST_RUN, ANSWERED, OLDER)
