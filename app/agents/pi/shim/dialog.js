// Shows ctxvet's dialogs and its offer. What the person types goes to the editor, whatever is on screen.
import { setTimeout as sleep } from "node:timers/promises";
import { settled } from "./node.js";

const POLL_MS = 200;
const PAUSE_MS = 700;
const REDRAFT = { key: "typed", label: "Redraft with a focus…" };
const TEXT = /^(?:[^\x00-\x1f\x7f]|\x1b\[200~)/; // a character or a paste, as opposed to a key that moves or picks

// Resolves to the fields of the next question.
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
    const choice = choices[labels.indexOf(await select(ctx, heading, labels, signal))];
    if (choice !== REDRAFT) return { choice: choice?.key ?? "later" };
    const text = await ctx.ui.input("ctxvet: What must the checkpoint keep?", "", { signal });
    if (text || signal.aborted) return { choice: REDRAFT.key, text };
  }
}

// The list takes the editor's place, so it shows only while the editor is empty, and gives way to the first character.
async function select(ctx, heading, labels, signal) {
  if (ctx.mode !== "tui") return ctx.ui.select(heading, labels, { signal });
  let typing = new AbortController();
  let lastKey = 0;
  const stopListening = ctx.ui.onTerminalInput((data) => {
    lastKey = Date.now();
    if (TEXT.test(data)) typing.abort();
  });
  try {
    while (!signal.aborted) {
      if (ctx.ui.getEditorText() || Date.now() - lastKey < PAUSE_MS) {
        ctx.ui.setWidget("ctxvet", ["ctxvet has a question. It shows once you have sent or cleared your message."]);
        await sleep(POLL_MS);
        continue;
      }
      ctx.ui.setWidget("ctxvet", undefined);
      typing = new AbortController();
      const label = await ctx.ui.select(heading, labels, { signal: AbortSignal.any([signal, typing.signal]) });
      if (!typing.signal.aborted) return label;
    }
  } finally {
    stopListening();
    ctx.ui.setWidget("ctxvet", undefined);
  }
}

export function drawOffer(ctx, offer) {
  const keys = offer?.choices.map(({ label }, index) => `[alt+${index + 1}] ${label}`).join("  ");
  const commands = offer?.choices.map(({ key }) => key).join("|");
  ctx.ui.setWidget("ctxvet-offer", offer ? [offer.text, `${keys}  ·  or /ctxvet ${commands}`] : undefined);
}
