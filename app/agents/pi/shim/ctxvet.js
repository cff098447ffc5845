// Asks ctxvet, and keeps the status line that comes with its answer.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { COMMAND } from "./where.js";

const ANSWER_MS = 120_000;

export const state = { showsNotice: false };

// One process answers all the questions of `talk`, and gets ready for the next while the person reads.
export async function withCtxvet(ctx, signal, talk) {
  const child = spawn(COMMAND[0], [...COMMAND.slice(1), "--lines"], { signal, windowsHide: true });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  let fault = "";
  child.on("error", (error) => (fault += `\n${error.message}`));
  child.stderr.on("data", (text) => (fault += text));
  child.stdin.on("error", () => {});
  const closed = new Promise((resolve) => child.on("close", () => resolve({})));

  async function ask(question) {
    const sent = { ...about(ctx), ...question };
    const doesTheWaiting = !sent.can_ask && sent.event === "compact";
    const limit = doesTheWaiting ? undefined : setTimeout(() => child.kill(), ANSWER_MS);
    child.stdin.write(`${JSON.stringify(sent, (_, value) => value?.toWellFormed?.() ?? value)}\n`);
    const { value } = await Promise.race([lines.next(), closed]).finally(() => clearTimeout(limit));
    if (!value) {
      await closed;
      throw new Error(fault.trim().split("\n").at(-1) || "no answer");
    }
    const answer = JSON.parse(value);
    if (answer.status !== null) {
      state.showsNotice = Boolean(answer.notice);
      showStatus(ctx, answer.status);
    }
    return answer;
  }

  try {
    return await talk(ask);
  } finally {
    child.stdin.end();
  }
}

export const askOnce = (ctx, question, signal) => withCtxvet(ctx, signal, (ask) => ask(question));

// pi acts without asking, so nobody need be watching it.
function about(ctx) {
  return {
    session: ctx.sessionManager.getSessionFile(),
    conversation: ctx.sessionManager.getLeafId(),
    attendance: ctx.hasUI ? "auto" : "headless",
    can_ask: ctx.hasUI,
  };
}

export function showStatus(ctx, text) {
  ctx.ui.setStatus("ctxvet", text ? `ctxvet: ${text}` : undefined);
}

export function say(ctx, text, level = "info") {
  if (text) ctx.ui.notify(text.startsWith("ctxvet") ? text : `ctxvet: ${text}`, level);
}

export function complain(ctx, error, consequence) {
  say(ctx, `ctxvet failed (${error.message}). ${consequence} See \`ctxvet gate status\`.`, "warning");
}
