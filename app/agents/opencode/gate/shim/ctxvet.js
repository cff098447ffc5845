// Asks ctxvet, and passes its dialogs on to the terminal.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { get, put, remove, stamp, viewerOf } from "./mailbox.js";
import { COMMAND } from "./where.js";

const WATCH_MS = 100;

// One process answers all the questions of `talk`, until `signal` ends it.
async function withCtxvet(signal, talk) {
  const child = spawn(COMMAND[0], [...COMMAND.slice(1), "--lines"], { signal, windowsHide: true });
  let said = "";
  child.stderr.on("data", (text) => (said += text));
  child.stdin.on("error", () => {});
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const ended = new Promise((resolve) => child.on("error", resolve).on("close", () => resolve()));
  try {
    return await talk(async (question) => {
      child.stdin.write(`${JSON.stringify(question)}\n`);
      const line = await Promise.race([lines.next(), ended]);
      if (line?.value) return JSON.parse(line.value);
      throw (await ended) ?? new Error(said.trim().split("\n").at(-1) || "no answer");
    });
  } finally {
    child.stdin.end();
  }
}

export function askOnce(question) {
  return withCtxvet(AbortSignal.timeout(120_000), (ask) => ask(question));
}

// Follows ctxvet's steps until the compaction is settled.
export function converse(ctx, question, signal) {
  const first = { ...question, viewer: viewerOf(question.session) };
  return withCtxvet(signal, async (ask) => {
    let answer = await ask(first);
    while (answer.action === "ask" || answer.action === "summarize") {
      const reply = answer.dialog ? show(first.session, answer.dialog, signal) : summarize(ctx, first.session, answer.text);
      answer = await ask({ ...first, ...(await reply) });
    }
    return answer;
  });
}

async function summarize(ctx, sessionID, prompt) {
  const { text } = await ctx.session.generate({ sessionID, prompt }).catch(() => ({ text: "" }));
  return { event: "summary", text };
}

async function show(session, dialog, signal) {
  const id = randomUUID();
  const deadline = Date.now() + (dialog.seconds ?? Infinity) * 1000;
  put(session, "dialog", { ...dialog, id });
  try {
    for (;;) {
      const reply = get(session, "reply");
      if (reply?.id === id) return { event: "choice", choice: reply.choice, text: reply.text };
      if (stamp(session, "order")) return { event: "choice", choice: "order" };
      if (Date.now() > deadline) return { event: "choice", choice: "timeout" };
      await sleep(WATCH_MS, undefined, { signal });
    }
  } finally {
    remove(session, "dialog");
    remove(session, "reply");
  }
}
