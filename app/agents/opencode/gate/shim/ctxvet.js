// Asks ctxvet, and passes its dialogs on to the terminal.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { viewerOf } from "./mailbox.js";
import { get, open, put, remove, settled } from "./node.js";
import * as talk from "./talk.js";

const WATCH_MS = 100;

export const askOnce = (question) => talk.askOnce(open, question);

export function converse(ctx, question, signal) {
  const sessionID = question.session;
  const client = {
    open: () => open(signal),
    show: (dialog) => show(sessionID, dialog, signal),
    summarize: (prompt) => ctx.session.generate({ sessionID, prompt }).then(({ text }) => text, () => ""),
  };
  const viewer = viewerOf(sessionID);
  return talk.converse(client, { ...question, viewer, can_ask: Boolean(viewer) });
}

async function show(session, dialog, signal) {
  const id = randomUUID();
  const outcome = settled(session, dialog);
  put(session, "dialog", { ...dialog, id });
  try {
    for (;;) {
      const reply = get(session, "reply");
      if (reply?.id === id) return { event: "choice", choice: reply.choice, text: reply.text };
      if (outcome()) return { event: "choice", choice: outcome() };
      await sleep(WATCH_MS, undefined, { signal });
    }
  } finally {
    remove(session, "dialog");
    remove(session, "reply");
  }
}
