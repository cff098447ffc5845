"""An invented system prompt and tool list, most of it from tool servers as in many real set-ups."""

from string import Template

from .transcript import Record


def tool_definitions(texts: dict[str, str]) -> list[Record]:
    lines = texts["tools"].splitlines()
    for server, *things in map(str.split, texts["servers"].splitlines()):
        for thing in things:
            for verb in Template(texts["verbs"]).substitute(server=server, thing=thing).splitlines():
                action, rest = verb.split(" ", 1)
                lines.append(f"mcp__{server}__{action}_{thing} {rest}")
    meanings = dict(line.split(" ", 1) for line in texts["parameters"].splitlines())
    tools = []
    for name, parameters, description in (line.split(" ", 2) for line in lines):
        properties = {
            key: {"type": "string", "description": meanings.get(key, f"The {key.replace('_', ' ')}.")}
            for key in parameters.split(",")
        }
        inputs = {"type": "object", "properties": properties, "required": list(properties)[:1]}
        schema = {"name": name, "description": description, "input_schema": inputs}
        tools.append({"name": name, "description": description, "schema": schema})
    return tools
