"""What an app that runs an agent for the person puts around their prompt."""

from ctxvet.session.patterns import lazy_pattern

# People use this tag too, so only Conductor's own opening gives it away.
_CONDUCTOR = lazy_pattern(r"\s*<system_instruction>\s*You are working inside Conductor\b")
_INSTRUCTION = lazy_pattern(r"\s*<(system[_-]instruction)>")


def without_host_instructions(prompt: str) -> str:
    if not _CONDUCTOR.match(prompt):
        return prompt
    position = 0
    while opening := _INSTRUCTION.match(prompt, position):
        closing = f"</{opening[1]}>"
        end = prompt.find(closing, opening.end())
        if end < 0:
            break
        position = end + len(closing)
    return prompt[position:]
