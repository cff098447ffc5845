"""Keeps a toy agent inside a 12,000-token window. It needs no key: a script plays the model.

Run it with `python examples/agent_loop.py`.
"""

from typing import Any

from ctxvet.api import Conversation

MODEL, WINDOW = "claude-sonnet-4-6", 12_000


def read_a_file(step: int) -> list[dict[str, Any]]:
    """Stands in for one call of `client.messages.create`, and for running the tool that it asks for."""
    call = {
        "type": "tool_use",
        "id": f"toolu_{step}",
        "name": "read_file",
        "input": {"path": f"part{step}.py"},
    }
    source = "\n".join(f"def price_{step}_{n}(cart): return cart.total * {n}" for n in range(60))
    notes = {"type": "text", "text": "The last part rounds each price before it adds them up. " * 25}
    return [
        {"role": "assistant", "content": [notes, call]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call["id"], "content": source}]},
    ]


def main() -> None:
    messages = [{"role": "user", "content": "Find the rounding bug. Never change the public API."}]
    for step in range(1, 21):
        messages += read_a_file(step)
        conversation = Conversation(messages, model=MODEL, window=WINDOW)
        if conversation.ledger.total < conversation.thresholds.soft:
            continue
        # Folding old tool calls costs no model call, so it comes first.
        what, result = "fold", conversation.apply(conversation.fold(keep_rounds=2))
        if result.after_tokens > conversation.thresholds.soft * 0.7:
            # A real agent asks a model for this summary. `apply` refuses one that loses a rule.
            summary = "\n".join([f"Looking for the rounding bug; read parts 1 to {step}.", *conversation.rules])
            what, result = "checkpoint", conversation.apply(conversation.checkpoint(summary, keep_rounds=1))
        print(f"step {step}: {what}, ~{result.before_tokens:,} to ~{result.after_tokens:,} tokens")
        messages = result.messages

    for layer, tokens in Conversation(messages, model=MODEL).ledger.layers.items():
        print(f"{layer:>14} ~{tokens:,}")


if __name__ == "__main__":
    main()
