"""Blocks as agent loops save them. One that saves with `default=str` leaves the SDK's as their Python repr."""

import ast
import re
from typing import Any

_REPR = re.compile(r"\w*Block(?:\[[\w.]+\])?\(")


def is_compaction(block: Any) -> bool:
    """The API ignores all that comes before such a block. One without content is a failed attempt."""
    return isinstance(block, dict) and block.get("type") == "compaction" and bool(block.get("content"))


def restored_content(content: Any) -> Any:
    """A message's content with each such string turned back into its block. Nothing is evaluated."""
    if not isinstance(content, list):
        return content
    return [_block(part) if isinstance(part, str) and _REPR.match(part) else part for part in content]


def _block(text: str) -> dict[str, Any] | str:
    try:
        block = _value(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return text
    return block if isinstance(block, dict) and isinstance(block.get("type"), str) else text


def _value(node: ast.expr | None) -> Any:
    """Only what JSON can hold."""
    match node:
        case ast.Call(func=ast.Name(), args=[], keywords=keywords):
            fields = {str(keyword.arg): _value(keyword.value) for keyword in keywords}
            return {name: value for name, value in fields.items() if value is not None}
        case ast.Dict(keys=keys, values=values):
            return {str(_value(key)): _value(value) for key, value in zip(keys, values, strict=True)}
        case ast.List(elts=elements):
            return [_value(element) for element in elements]
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Constant(value=str() as text):
            return text.encode(errors="replace").decode()  # a lone surrogate
        case ast.Constant(value=None | int() | float() as constant):
            return constant
    raise ValueError("not a literal")
