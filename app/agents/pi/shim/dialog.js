// Shows one of ctxvet's dialogs, and gives the next question.
import { settled } from "./node.js";

const POLL_MS = 200;
const REDRAFT = { key: "typed", label: "Redraft with a focus…" };

export async function show(ctx, mailbox, dialog, signal) {
  const ending = new AbortController();
  const outcome = settled(mailbox, dialog);
  const watch = setInterval(() => outcome() && ending.abort(outcome()), POLL_MS);
  try {
    const picked = await pick(ctx, dialog, AbortSignal.any([ending.signal, signal]));
    signal.throwIfAborted();
    return { event: "choice", ...(ending.signal.aborted ? { choice: ending.signal.reason } : picked) };
  } finally {
    clearInterval(watch);
  }
}

async function pick(ctx, dialog, signal) {
  const choices = dialog.document ? [...dialog.choices, REDRAFT] : dialog.choices;
  const labels = choices.map(({ label, detail }) => (detail ? `${label}  ·  ${detail}` : label));
  const heading = [`ctxvet: ${dialog.title}`, ...dialog.lines].join("\n");
  if (dialog.document) ctx.ui.notify(dialog.document);
  if (dialog.notification && ctx.mode === "tui") process.stdout.write("\x07");
  while (true) {
    const choice = choices[labels.indexOf(await ctx.ui.select(heading, labels, { signal }))];
    if (choice !== REDRAFT) return { choice: choice?.key ?? "later" };
    const text = await ctx.ui.input("ctxvet: What must the checkpoint keep?", "", { signal });
    if (text || signal.aborted) return { choice: REDRAFT.key, text };
  }
}
