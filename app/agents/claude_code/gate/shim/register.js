// ctxvet's gate. This shim only shows and carries: every decision is made by `ctxvet gate answer`.
import { afterCompaction, afterTheirHooks, decide, follow, turnDown } from "./compaction.js";
import { askOnce, client, complain, converseAside, current, passOnTyped, say, standBy } from "./ctxvet.js";
import { drawDraft, drawMessage, drawQuestion, raceQuestion } from "./dialog.js";
import { drawOffer, onPrompt, onStep, onTurnEnd, startOver } from "./early.js";
import { gauge, isNearTrigger, remove, report } from "./mailbox.js";

const POLL_MS = 250;
const REPORT_MS = 2000;
const OLDEST = "2.1.347";
const MENU = { name: "ctxvet", description: "Show how full the context is, and make room", argumentHint: "[focus]" };

let reported = { id: "", at: 0 };
let cleared; // the session that /clear left last
let polling = false;
let lastFault = "";

async function start($, session) {
  const answer = await askOnce($, session, { event: "start" });
  say($, answer.text);
  client.tools = answer.tools;
}

async function keepInTouch($, session) {
  const now = await $.clock.now();
  if (session.id === reported.id && Math.abs(now - reported.at) < REPORT_MS) return;
  if (reported.id && session.id !== reported.id) client.started = start($, session).catch(() => {});
  reported = { id: session.id, at: now };
  await report($, session);
  if (client.interactive && !client.talking) standBy($, session, await isNearTrigger($));
  if (cleared && cleared.id !== session.id) {
    await report($, cleared, true);
    await turnDown($, cleared, "");
  }
}

async function tick($, mayFetch) {
  if (polling) return;
  polling = true;
  try {
    const session = await current($);
    if (!session.transcript) return;
    await keepInTouch($, session);
    await follow($, session, mayFetch);
  } catch (error) {
    if (error.message !== lastFault) complain($, error, "Approvals may not reach this session.");
    lastFault = error.message;
  } finally {
    polling = false;
  }
}

async function isTooOld($) {
  try {
    return (await $.session.version()).version.localeCompare(OLDEST, "en", { numeric: true }) < 0;
  } catch {
    return true;
  }
}

async function onStart($, e, next) {
  const result = await next(e);
  client.interactive = e.isInteractive;
  client.isTooOld = await isTooOld($);
  if (client.isTooOld) {
    say($, `the plugin needs Claude Code ${OLDEST}. Until then a hook holds each compaction; see \`ctxvet gate status\`.`);
    return result;
  }
  // Where ctxvet is gone or broken, that is said when it matters: at a compaction.
  await start($, await current($)).catch(() => {});
  if (!client.tools.length) return result;
  await tick($, false); // no command can run until the session has started
  $.clock.every(POLL_MS, () => tick($, true));
  await $.env.set("CTXVET_GATED_PID", (await $.process.hookEnv()).CLAUDE_PID); // so that the hooks stand aside at once
  await $.command.register({ ...MENU, immediate: true });
  for (const { name, description, schema, event } of client.tools) {
    await $.tool.register({ name, description, inputSchema: schema, isDeferred: event !== "recall" });
  }
  return result;
}

async function onEnd($, e, next) {
  if (client.isTooOld) return next(e);
  const session = await current($);
  const gone = [cleared?.id, e.reason === "clear" ? undefined : e.sessionId];
  const ended = await next(e);
  client.typed = [];
  startOver($);
  cleared = e.reason === "clear" ? { ...session, id: e.sessionId } : undefined;
  for (const id of gone.filter(Boolean)) await remove($, id, "presence");
  return ended;
}

async function onCommand($, e, next) {
  if (e.command !== MENU.name) {
    const result = await next(e);
    gauge.limits = undefined;
    if (["model", "rewind", "config", "autocompact"].includes(e.command)) startOver($);
    return result;
  }
  try {
    // Before this process has made a request, only a running compaction can have the model write a checkpoint.
    const can_summarize = Boolean((await $.session.usage()).promptCache);
    const answer = await converseAside($, { event: "menu", trigger: "menu", focus: e.args, can_summarize });
    if (answer.action !== "fetch") await passOnTyped($);
  } catch (error) {
    complain($, error, "The context is unchanged.");
  }
  return {};
}

function onTurnStart($, e, next) {
  if (!e.agentId) client.inTurn = true;
  return next(e);
}

async function onTurnComplete($, e, next) {
  const result = await next(e);
  if (e.agentId) return result;
  client.inTurn = false;
  gauge.limits = undefined;
  void onTurnEnd($).catch(() => {});
  return result;
}

async function callTool($, e) {
  const tool = client.tools.find(({ name }) => e.tool === `mcp__ctxvet__${name}`);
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
  on("classic.PreCompact", afterTheirHooks);
  on("classic.PostToolBatch", onStep);
  on("prompt.submit", onPrompt);
  on("turn.start", onTurnStart);
  on("turn.complete", onTurnComplete);
  on("ui.render", { component: "AbovePrompt" }, drawOffer);
  on("tool.call", { tool: ["mcp__ctxvet__recall", "mcp__ctxvet__compact"] }, callTool);
  on("tool.call", { tool: "AskUserQuestion" }, raceQuestion);
  on("ui.render", { component: "AskUserQuestion" }, drawQuestion);
  on("ui.render", { component: "UserMessage" }, drawMessage);
  on("ui.render", { component: ["Pane", "Placed"] }, drawDraft);
};
