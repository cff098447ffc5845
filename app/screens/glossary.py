"""The words on ctxvet's screens, in the order in which a newcomer meets them."""

GLOSSARY = {
    "token": "The unit in which a model reads, writes and bills: about three quarters of an English word.",
    "call": "One request to the model, and its answer. One prompt of yours usually leads to many calls.",
    "context": "All that is sent with a call: instructions, tool definitions and the whole conversation so far.",
    "window": "The most tokens that a call can hold.",
    "cache": "The provider remembers the start of a request for some minutes, and bills it at about a tenth when it "
    "comes again unchanged.",
    "cache miss": "A call that paid in full for text that was sent before, after a pause or a change near the start.",
    "round": "One answer of the model with the tool results that it asked for. Cuts fall between rounds.",
    "layer": "A kind of content in the context, such as the system prompt, your prompts or tool results.",
    "source": "Where tokens came from: a file, a command, a tool, a server, a hook or a kind of notice.",
    "notice": "Text that the client adds to the conversation: reminders, hook output, lists of tools and skills.",
    "subagent": "A helper with a context of its own. Only its report enters this one.",
    "~": "An estimate. A figure without it was recorded by the provider.",
    "list prices": "What the provider's API would charge. A subscription is billed otherwise.",
    "compaction": "Any way of making a context smaller. There are three: clearing old results, session memory, and a "
    "summary.",
    "auto-compact": "The size at which the client has a model summarise the conversation, and drops the original.",
    "native summary": "The summary that the client's own compaction writes. You do not see it first.",
    "micro-compact": "Replaces old tool results with short references. No model is involved.",
    "deep": "A micro-compact that also folds old tool calls and stale notices.",
    "archive": "ctxvet's copy of whatever it took out of a context. `ctxvet show` and `ctxvet search` find it again.",
    "checkpoint": "A summary that you review and approve. Code carries your own words into it unchanged.",
    "cut": "Where a checkpoint ends. The rounds after it stay as they are.",
    "verbatim": "Word for word.",
    "rule": "An instruction of yours that should outlast the task, such as “never push to main”.",
    "pin": "A message that stays word for word through every compaction by ctxvet.",
    "session memory": "Notes kept beside the transcript. What a checkpoint lacks of them is added after it.",
    "gate": "A plugin that holds the agent's compaction until you have reviewed it.",
    "fallback": "What the gate does when nobody answers in time. The history marks it as unreviewed.",
    "transcript": "The file in which the client records a session. ctxvet never changes it.",
}
