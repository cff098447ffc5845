"""What an app that runs an agent for the person puts around their prompt."""

import re

from ctxvet.session.patterns import lazy_pattern

# People use these tags too, so only Conductor's own opening gives them away.
_CONDUCTOR = lazy_pattern(
    r"(?=\s*<system_instruction>\s*You are working inside Conductor\b)(?:\s*<(system[_-]instruction)>.*?</\1>)*",
    re.DOTALL,
)


def without_host_instructions(prompt: str) -> str:
    instructions = _CONDUCTOR.match(prompt)
    return prompt[instructions.end() :] if instructions else prompt
