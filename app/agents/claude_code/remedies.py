"""The setting or command of Claude Code that shrinks a source."""

import re

from ctxvet.ledger.sources import Source, SourceKind
from ctxvet.session.items import Layer

_SAFE_NAME = re.compile(r"\w[\w.-]{0,60}", re.ASCII)
_FOR_NOTICES = {
    "edited_text_file": "these come when a formatter, a script or you change a file that the agent has read; "
    "run formatters once at the end",
    "output_style": "the output style is repeated on each turn; go back to the default in /config",
    "diagnostics": "the editor sends its warnings after each edit; mend or silence the noisiest",
    "selected_lines_in_ide": "the editor sends your selection with each prompt; clear it when it does not matter",
}


def remedy(source: Source) -> str:
    if source.kind is SourceKind.NOTICE:
        return _FOR_NOTICES.get(source.name.replace(" ", "_"), "")
    if source.kind is SourceKind.HOOK:
        return "make it print only when something is wrong; /hooks shows where it is set"
    if source.kind is SourceKind.MEMORY_FILE:
        return "trim it to what every task needs (/memory opens it), and move the rest into skills"
    is_definition = source.layer not in (Layer.TOOL_CALLS, Layer.TOOL_RESULTS, Layer.IMAGES)
    if source.kind is SourceKind.MCP_SERVER and is_definition and _SAFE_NAME.fullmatch(source.name):
        return f"turn it off in /mcp where it is not needed, or run `claude mcp remove {source.name}`"
    return ""
