// ctxvet's gate. This shim only shows and carries: every decision is made by `ctxvet gate answer`.
import { askOnce, client, complain, connect, current, say, standBy } from "./ctxvet.js";
import { drawDraft, drawMessage, drawQuestion, raceQuestion, show } from "./dialog.js";
import { forgetLimits, isNearTrigger, orderStamp, remove, report } from "./mailbox.js";
import * as talk from "./talk.js";

const POLL_MS = 250;
const REPORT_MS = 2000;
const MENU = { name: "ctxvet", description: "Show how full the context is, and make room", argumentHint: "[focus]" };

let tools = []; // none where ctxvet is gone or broken
let started = Promise.resolve(); // ctxvet has been told of this session
let reported = { id: "", at: 0 };
let cleared; // the session that /clear left last
let talking = 0; // exchanges under way, which fetch an order themselves
let fetching = false; // a /compact of ours is queued or running
let tried; // the last order that we ran /compact for
let answered = false; // the compaction that is ending went through us
let handedOver; // a new context that the transcript does not show yet
let abandoned; // a session whose compaction broke off: an interrupted hook can no longer tidy up
let polling = false;
let lastFault = "";

async function converse($, session, first, signal) {
  talking += 1;
  if (signal) abandoned = undefined;
  try {
    await started;
    if (tools.length) await report($, session);
    const open = () => connect($, session, signal);
    return await talk.converse({ open, show: (dialog) => show($, session, dialog), summarize: (prompt) => summarize($, prompt) }, first);
  } finally {
    talking -= 1;
  }
}

async function summarize($, prompt) {
  const reply = await $.model.fork({ prompt });
  return reply.isAnswered ? reply.text : "";
}

const rowsOf = (messages) =>
  messages.map((m) => ({ handle: m.handle, blank: m.role === "assistant" && !m.text && !m.toolUses.length }));

async function decide($, e, next) {
  const session = await current($);
  if (e.agentId || !session.transcript) return next(e);
  if (e.trigger === "precompute") return { skip: "ctxvet asks when the compaction is due" };
  const trigger = e.trigger === "auto" ? "auto" : "manual";
  const fetched = fetching && trigger === "manual";
  const question = { event: "compact", trigger, focus: e.instructions ?? "", fetched, conversation: rowsOf(e.messages) };
  const answer = await converse($, session, question, next.signal).catch((error) => {
    if (next.signal.aborted) return { action: "skip", failed: true };
    // Nobody asked for a summary where the /compact was ours.
    complain($, error, fetched ? "The context is unchanged." : "The client compacts by itself.");
    return { action: fetched ? "skip" : "native", text: "", context: [], failed: true };
  });
  if (answer.failed) abandoned = session;
  if (answer.action !== "replace" && answer.action !== "native") return { skip: answer.text || "ctxvet changed nothing" };
  answered = true;
  const messages = answer.context.map((m) => (typeof m === "number" ? e.messages[m] : m));
  const result = answer.action === "replace" ? { messages } : await compactNatively($, e, next, answer.text, messages);
  const stat = await $.fs.stat(session.transcript).catch(() => undefined);
  handedOver = stat && result.messages && !answer.failed && { session, size: stat.size, answer };
  return result;
}

async function compactNatively($, e, next, instructions, added) {
  let native;
  try {
    native = await next(instructions ? { ...e, instructions } : e);
  } finally {
    answered = Boolean(native?.messages);
    if (!answered) $.ui.status(undefined);
  }
  if (!native.messages || !added.length) return native;
  return { ...native, messages: [native.messages[0], ...added, ...native.messages.slice(1)] };
}

async function confirmLanding($) {
  if (!handedOver || (await $.fs.stat(handedOver.session.transcript)).size <= handedOver.size) return;
  const { session, answer } = handedOver;
  handedOver = undefined;
  say($, answer.action === "replace" ? answer.text : answer.notice);
  if (answer.prompt) void $.prompt.submit({ text: answer.prompt });
  await askOnce($, session, { event: "landed" });
}

// A plugin's own `$.session.compact()` would skip its hook and run the native summary.
async function fetchOrder($, session, stamp) {
  fetching = true;
  try {
    const reason = await $.command.run({ command: "compact", args: "" }).then(
      () => "the client did not take it",
      (error) => `the client could not run /compact (${error.message})`,
    );
    if ((await orderStamp($, session)) === stamp) await turnDown($, session, reason);
  } catch (error) {
    complain($, error, "The approved change was not applied.");
  } finally {
    fetching = false;
  }
}

async function turnDown($, session, text) {
  if (await orderStamp($, session)) say($, (await askOnce($, session, { event: "unfetched", text })).text);
}

async function start($, session) {
  const answer = await askOnce($, session, { event: "start" });
  say($, answer.text);
  tools = answer.tools;
}

async function keepInTouch($, session) {
  const now = await $.clock.now();
  if (session.id === reported.id && Math.abs(now - reported.at) < REPORT_MS) return;
  if (reported.id && session.id !== reported.id) started = start($, session).catch(() => {});
  reported = { id: session.id, at: now };
  await report($, session);
  if (client.interactive && !talking) standBy($, session, await isNearTrigger($));
  if (cleared && cleared.id !== session.id) {
    await report($, cleared, true);
    await turnDown($, cleared, "");
  }
}

async function poll($, mayFetch) {
  const session = await current($);
  if (!session.transcript) return;
  await keepInTouch($, session);
  if (abandoned && !talking) {
    $.ui.status(undefined);
    await remove($, abandoned.id, "hold");
    abandoned = undefined;
  }
  const stamp = await orderStamp($, session);
  if (mayFetch && stamp && stamp !== tried && !fetching && !talking) {
    tried = stamp;
    void fetchOrder($, session, stamp);
  }
  await confirmLanding($);
}

async function tick($, mayFetch) {
  if (polling) return;
  polling = true;
  try {
    await poll($, mayFetch);
  } catch (error) {
    if (error.message !== lastFault) complain($, error, "Approvals may not reach this session.");
    lastFault = error.message;
  } finally {
    polling = false;
  }
}

async function onStart($, e, next) {
  const result = await next(e);
  client.interactive = e.isInteractive;
  // Where ctxvet is gone or broken, that is said when it matters: at a compaction.
  await start($, await current($)).catch(() => {});
  if (!tools.length) return result;
  await tick($, false); // no command can run until the session has started
  $.clock.every(POLL_MS, () => tick($, true));
  await $.env.set("CTXVET_GATED_PID", (await $.process.hookEnv()).CLAUDE_PID); // so that the hooks stand aside at once
  await $.command.register({ ...MENU, immediate: true });
  for (const { name, description, schema, event } of tools) {
    await $.tool.register({ name, description, inputSchema: schema, isDeferred: event !== "recall" });
  }
  return result;
}

async function onEnd($, e, next) {
  const session = await current($);
  const gone = [cleared?.id, e.reason === "clear" ? undefined : e.sessionId];
  const ended = await next(e);
  cleared = e.reason === "clear" ? { ...session, id: e.sessionId } : undefined;
  for (const id of gone.filter(Boolean)) await remove($, id, "presence");
  return ended;
}

// /rewind's own summary raises no `session.compact`.
async function afterCompaction($, e, next) {
  if (e.agent_id) return next(e);
  if (!answered && tools.length) {
    await restoreNotes($).catch((error) => complain($, error, "Pins and rules were not put back."));
  }
  answered = false;
  return next(e);
}

async function restoreNotes($) {
  const { addition: text } = await askOnce($, await current($), { event: "notes", max_addition: 10_000 });
  if (text) await $.session.append({ message: { type: "user", content: [{ type: "text", text }] } });
}

async function onCommand($, e, next) {
  if (e.command !== MENU.name) return next(e).finally(forgetLimits);
  try {
    const session = await current($);
    const rows = await $.session.messages({ id: session.id });
    const conversation = Array.isArray(rows) ? rowsOf(rows) : [];
    say($, (await converse($, session, { event: "menu", trigger: "menu", focus: e.args, conversation })).text);
  } catch (error) {
    complain($, error, "The context is unchanged.");
  }
  return {};
}

async function callTool($, e) {
  const tool = tools.find(({ name }) => e.tool === `mcp__ctxvet__${name}`);
  if (e.agentId && tool.event === "request") return { deny: "Only the main conversation can ask for a compaction." };
  const given = Object.fromEntries(Object.keys(tool.schema.properties).map((name) => [name, e[name]]));
  try {
    return { result: (await askOnce($, await current($), { event: tool.event, arguments: given })).text };
  } catch (error) {
    return { deny: `ctxvet failed: ${error.message}` };
  }
}

export const register = (on) => {
  on("session.start", onStart);
  on("session.end", onEnd);
  on("session.compact", decide);
  on("classic.PostCompact", afterCompaction);
  on("command.run", onCommand);
  on("turn.complete", ($, e, next) => next(e).finally(forgetLimits));
  on("prompt.submit", ($, e, next) => {
    if (client.showsNotice && e.origin.kind === "composer") $.ui.status(undefined);
    return next(e);
  });
  on("tool.call", { tool: ["mcp__ctxvet__recall", "mcp__ctxvet__compact"] }, callTool);
  on("tool.call", { tool: "AskUserQuestion" }, raceQuestion);
  on("ui.render", { component: "AskUserQuestion" }, drawQuestion);
  on("ui.render", { component: "UserMessage" }, drawMessage);
  on("ui.render", { component: ["Pane", "Placed"] }, drawDraft);
};
