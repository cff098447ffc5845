// Asks ctxvet, and keeps the status line that comes with its answer.
import { open } from "./node.js";
import * as talk from "./talk.js";

export const state = { showsNotice: false, hasAnswered: false };

export function connect(ctx, signal) {
  const ctxvet = open(signal);

  async function ask(question) {
    const answer = await ctxvet.ask({ ...about(ctx), ...question });
    if (answer.status !== null) {
      state.showsNotice = Boolean(answer.notice);
      showStatus(ctx, answer.status);
    }
    return answer;
  }

  return { ...ctxvet, ask };
}

export const askOnce = (ctx, question, signal) => talk.askOnce(() => connect(ctx, signal), question);

// pi acts without asking, so nobody need be watching it. An RPC host may show no dialogs, until it has answered one.
function about(ctx) {
  return {
    session: ctx.sessionManager.getSessionFile(),
    conversation: ctx.sessionManager.getLeafId(),
    attendance: ctx.mode === "tui" || state.hasAnswered ? "auto" : "headless",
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
