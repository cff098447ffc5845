// ctxvet's gate. This shim only shows and carries: every decision is made by `ctxvet gate answer`.
import { COMMAND, MAILBOX } from "./where.js";

const POLL_MS = 100;
const REPORT_MS = 2000;
const ANSWER_MS = 120_000;
const DRAFT = "ctxvet-draft";
const LONGEST_QUESTION = 1900;

let interactive = false;
let started = Promise.resolve(); // ctxvet has been told of this session
let tools = [];
let reported = { id: "", at: 0 };
let limits; // undefined where they may have changed
let cleared; // the session that /clear left last
let fetching = false; // a /compact of ours is queued or running
let tried; // the last order that we ran /compact for
let talking = 0; // exchanges under way, which fetch an order themselves
let answered = false; // the compaction that is ending went through us
let handedOver; // a new context that the transcript does not show yet
let shown; // the open dialog
let noticed = false; // the status line holds a notice, until the next prompt
let polling = false;
let lastFault = "";

const file = (id, kind) => `${MAILBOX}/${id}.${kind}`;

async function current($) {
  return { id: await $.session.id(), transcript: (await $.session.info()).transcriptPath };
}

// Talking to ctxvet

async function ask($, session, question) {
  const { value: mode = "" } = await $.state.get({ plugin: "engine", key: "mode" });
  const attended = interactive || (await $.session.surfaces()).length > 0;
  const sent = { version: 2, session: session.transcript, mode, attended, can_ask: attended, ...question };
  const input = JSON.stringify(sent);
  const waits = !sent.can_ask && sent.event === "compact";
  const done = waits ? await runForLong($, input) : await $.process.run(COMMAND, { stdin: input, timeoutMs: ANSWER_MS });
  if (!done.stdout) throw new Error(done.stderr.trim().split("\n").at(-1) || "no answer");
  const answer = JSON.parse(done.stdout);
  if (answer.notice) $.ui.log(answer.notice);
  if (answer.notice || answer.status !== null) $.ui.status(answer.notice || answer.status || undefined);
  noticed = Boolean(answer.notice) || (noticed && answer.status === null);
  return answer;
}

// `$.process.run` gives up after ten minutes.
async function runForLong($, input) {
  const done = { stdout: "", stderr: "" };
  for await (const { stream, text } of $.process.spawn({ argv: COMMAND, input })) done[stream] += text;
  return done;
}

async function converse($, session, first, signal) {
  talking += 1;
  try {
    await started;
    await report($, session, false);
    let answer = await ask($, session, first);
    while (answer.action === "ask" || answer.action === "summarize") {
      const reply = answer.dialog ? await show($, session, answer.dialog) : await summarize($, answer.text);
      if (signal?.aborted) return { action: "skip", text: "interrupted" };
      answer = await ask($, session, { ...first, ...reply });
    }
    return answer;
  } finally {
    talking -= 1;
  }
}

async function summarize($, prompt) {
  const reply = await $.model.fork({ prompt });
  return { event: "summary", text: reply.isAnswered ? reply.text : "" };
}

function complain($, error, consequence) {
  $.ui.log(`failed (${error.message}). ${consequence} See \`ctxvet gate status\`.`);
}

// The dialog

async function show($, session, dialog) {
  const now = await $.clock.now();
  const question = [dialog.title, ...dialog.lines].join("\n").slice(0, LONGEST_QUESTION);
  const mine = { ...dialog, session, question, deadline: dialog.seconds === null ? Infinity : now + dialog.seconds * 1000 };
  mine.closed = new Promise((resolve) => {
    mine.close = (choice) => resolve((mine.choice = choice));
  });
  shown = mine;
  try {
    if (dialog.document) await showDraft($, mine);
    if (dialog.notification) void $.ui.notify(dialog.notification, { title: "ctxvet" }).catch(() => {});
    const text = await $.ui.ask(question, { header: "ctxvet", options: dialog.choices.map((choice) => choice.label) });
    return { event: "choice", choice: dialog.choices.find((choice) => choice.label === text)?.key ?? "typed", text };
  } catch {
    // A client that would not draw the dialog leaves the waiting to ctxvet.
    if (!mine.choice && !mine.drawn) return { can_ask: false };
    return { event: "choice", choice: mine.choice ?? "later" };
  } finally {
    shown = undefined;
    if (dialog.document) await hideDraft($);
  }
}

// A pane that nobody asked for needs a wide terminal. In a narrow one the draft goes above the dialog.
async function showDraft($, dialog) {
  const pane = await $.ui.open({ id: DRAFT, title: "ctxvet checkpoint", columns: 100 });
  dialog.inPane = pane.isPlaced;
  if (!pane.isPlaced) {
    await $.ui.close({ id: DRAFT });
    dialog.row = `${DRAFT}-${await $.clock.now()}`;
    await $.ui.place({ id: dialog.row });
  }
  $.ui.invalidate("ui.render");
}

async function hideDraft($) {
  await $.ui.close({ id: DRAFT }).catch(() => {});
  $.ui.invalidate("ui.render");
}

function drawDraft($, e) {
  const { Markdown } = $.ui.resolve(e);
  return h(Markdown, { text: shown.document.slice(0, 90_000) });
}

async function drawDialog($, e, next) {
  const dialog = shown;
  const [asked] = e.props.questions;
  if (!dialog || asked?.question !== dialog.question) return next(e);
  dialog.drawn = true;
  const options = asked.options.map((option, index) => ({ ...option, description: dialog.choices[index].detail }));
  const drawn = await next({ ...e, props: { ...e.props, questions: [{ ...asked, options }] } });
  if (dialog.deadline === Infinity) return drawn;
  const { Box, Text } = $.ui.resolve(e);
  const left = Math.max(Math.ceil((dialog.deadline - (await $.clock.now())) / 1000), 0);
  const clock = `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")}`;
  return h(Box, { flexDirection: "column" }, h(Text, { color: "warning" }, `  ${clock} left to answer`), drawn);
}

// What ctxvet put into the context shows as one line, and whole in the ctrl+o view.
function drawMessage($, e, next) {
  const mark = /^(?:<system-reminder>)?\[ctxvet ([a-z ]+)\]/.exec(e.props.text);
  if (!mark || e.props.isExpanded) return next(e);
  const { Box, Text } = $.ui.resolve(e);
  return mark[1] === "kept" ? h(Box, {}) : h(Text, { dimColor: true }, `  ctxvet ${mark[1]} (ctrl+o to read)`);
}

// The mailbox

async function report($, session, wasCleared) {
  limits ??= await readLimits($).catch(() => null);
  const draft = file(session.id, `${crypto.randomUUID()}.tmp`);
  await $.fs.write(draft, JSON.stringify({ version: 1, transcript: session.transcript, cleared: wasCleared, limits }));
  await $.fs.rename(draft, file(session.id, "presence"));
}

async function readLimits($) {
  const { window, breakdown } = (await $.session.usage({ breakdown: "summary" })).context;
  return { window: breakdown.rawMaxTokens, model_window: window, trigger: breakdown.autoCompactThreshold ?? 0 };
}

async function orderStamp($, session) {
  const stat = await $.fs.stat(file(session.id, "order")).catch(() => undefined);
  return stat && `${session.id} ${stat.mtimeMs} ${stat.size}`;
}

async function turnDown($, session, text) {
  if (!(await orderStamp($, session))) return;
  const answer = await ask($, session, { event: "unfetched", text });
  if (answer.text) $.ui.log(answer.text);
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

async function start($, session) {
  const answer = await ask($, session, { event: "start" });
  if (answer.text) $.ui.log(answer.text);
  tools = answer.tools;
}

async function keepInTouch($, session, now) {
  if (session.id === reported.id && Math.abs(now - reported.at) < REPORT_MS) return;
  if (reported.id && session.id !== reported.id) {
    $.ui.status(undefined);
    started = start($, session).catch(() => {});
  }
  reported = { id: session.id, at: now };
  await report($, session, false);
  if (cleared && cleared.id !== session.id) {
    await report($, cleared, true);
    await turnDown($, cleared, "");
  }
}

async function confirmLanding($) {
  if (!handedOver || (await $.fs.stat(handedOver.session.transcript)).size <= handedOver.size) return;
  const { session, prompt } = handedOver;
  handedOver = undefined;
  await ask($, session, { event: "landed" });
  if (prompt) void $.prompt.submit({ text: prompt });
}

async function poll($) {
  const session = await current($);
  const now = await $.clock.now();
  if (!session.transcript) return;
  await keepInTouch($, session, now);
  const stamp = await orderStamp($, session);
  if (shown) {
    if (stamp || now >= shown.deadline) shown.close(stamp ? "order" : "timeout");
    else if (shown.deadline !== Infinity && now % 1000 < 2 * POLL_MS) $.ui.invalidate("ui.render");
  } else if (stamp && stamp !== tried && !fetching && !talking) {
    tried = stamp;
    void fetchOrder($, session, stamp);
  }
  await confirmLanding($);
}

async function tick($) {
  if (polling) return;
  polling = true;
  try {
    await poll($);
  } catch (error) {
    if (error.message !== lastFault) complain($, error, "Approvals may not reach this session.");
    lastFault = error.message;
  } finally {
    polling = false;
  }
}

// The client's events

async function decide($, e, next) {
  const session = await current($);
  if (e.agentId || !session.transcript) return next(e);
  if (e.trigger === "precompute") return { skip: "ctxvet asks when the compaction is due" };
  const fetched = fetching && e.trigger !== "auto";
  const conversation = e.messages.map((m) => ({ handle: m.handle, blank: m.role === "assistant" && !m.text && !m.toolUses.length }));
  const trigger = e.trigger === "auto" ? "auto" : "manual";
  let answer;
  try {
    answer = await converse($, session, { event: "compact", trigger, focus: e.instructions ?? "", fetched, conversation }, next.signal);
  } catch (error) {
    answer = { action: fetched ? "skip" : "native", text: "", context: [] }; // nobody asked for a summary where the /compact was ours
    if (!next.signal.aborted) complain($, error, fetched ? "The context is unchanged." : "The client compacts by itself.");
    await $.fs.remove(file(session.id, "hold")).catch(() => {});
  }
  if (next.signal.aborted) await $.fs.remove(file(session.id, "hold")).catch(() => {});
  if (answer.action !== "replace" && answer.action !== "native") return { skip: answer.text || "ctxvet changed nothing" };
  answered = true;
  const messages = answer.context.map((m) => (typeof m === "number" ? e.messages[m] : m));
  const result = answer.action === "replace" ? { messages } : await compactNatively(e, next, answer.text, messages);
  if (answer.action === "replace") $.ui.log(answer.text);
  const stat = answer.action === "replace" || messages.length ? await $.fs.stat(session.transcript) : undefined;
  handedOver = stat && { session, size: stat.size, prompt: answer.prompt };
  return result;
}

async function compactNatively(e, next, instructions, added) {
  const native = await next(instructions ? { ...e, instructions } : e);
  if (!native.messages || !added.length) return native;
  return { ...native, messages: [native.messages[0], ...added, ...native.messages.slice(1)] };
}

// /rewind's own summary raises no `session.compact`.
async function restoreNotes($) {
  const answer = await ask($, await current($), { event: "notes", max_addition: 10_000 });
  if (answer.addition) await $.session.append({ message: { type: "user", content: [{ type: "text", text: answer.addition }] } });
}

async function openMenu($, focus) {
  const rows = await $.session.messages({ id: await $.session.id() }).catch(() => []);
  const conversation = Array.isArray(rows) ? rows.map((m) => ({ handle: m.handle })) : [];
  const answer = await converse($, await current($), { event: "menu", trigger: "menu", focus, conversation });
  if (answer.text) $.ui.log(answer.text);
}

async function callTool($, e) {
  const tool = tools.find(({ name }) => e.tool === `mcp__ctxvet__${name}`);
  if (e.agentId && tool.event === "request") return { deny: "Only the main conversation can ask for a compaction." };
  const given = Object.fromEntries(Object.keys(tool.schema.properties).map((name) => [name, e[name]]));
  try {
    return { result: (await ask($, await current($), { event: tool.event, arguments: given })).text };
  } catch (error) {
    return { deny: `ctxvet failed: ${error.message}` };
  }
}

export const register = (on) => {
  on("session.start", async ($, e, next) => {
    const result = await next(e);
    interactive = e.isInteractive;
    const session = await current($);
    // Where ctxvet is gone or broken, that is said when it matters: at a compaction.
    await start($, session).catch(() => {});
    $.clock.every(POLL_MS, () => (tools.length || talking ? tick($) : undefined));
    if (!tools.length) return result;
    if (session.transcript) await keepInTouch($, session, await $.clock.now());
    for (const { name, description, schema } of tools) {
      await $.tool.register({ name, description, inputSchema: schema, ...(name === "recall" && { isDeferred: false }) });
    }
    await $.command.register({ name: "ctxvet", description: "Show how full the context is, and make room", argumentHint: "[focus]", immediate: true });
    return result;
  });

  on("session.end", async ($, e, next) => {
    const session = await current($);
    const gone = [cleared?.id, e.reason === "clear" ? undefined : e.sessionId];
    const ended = await next(e);
    cleared = e.reason === "clear" ? { ...session, id: e.sessionId } : undefined;
    for (const id of gone.filter(Boolean)) await $.fs.remove(file(id, "presence")).catch(() => {});
    return ended;
  });

  on("session.compact", decide);

  on("classic.PostCompact", async ($, e, next) => {
    if (e.agent_id) return next(e);
    if (!answered) await restoreNotes($).catch((error) => complain($, error, "Pins and rules were not put back."));
    answered = false;
    return next(e);
  });

  on("command.run", async ($, e, next) => {
    if (e.command !== "ctxvet") return next(e).finally(() => (limits = undefined));
    await openMenu($, e.args).catch((error) => complain($, error, "The context is unchanged."));
    return {};
  });

  on("turn.complete", ($, e, next) => {
    limits = undefined;
    return next(e);
  });

  on("prompt.submit", ($, e, next) => {
    if (noticed && e.origin.kind === "composer") $.ui.status(undefined);
    return next(e);
  });

  // Answering ahead of the dialog is the one way to close it.
  on("tool.call", { tool: "AskUserQuestion" }, ($, e, next) => {
    if (!shown || e.questions[0]?.question !== shown.question) return next(e);
    return Promise.race([next(e), shown.closed.then((deny) => ({ deny }))]);
  });

  on("tool.call", { tool: ["mcp__ctxvet__recall", "mcp__ctxvet__compact"] }, callTool);

  on("ui.render", { component: "AskUserQuestion" }, drawDialog);
  on("ui.render", { component: "UserMessage" }, drawMessage);
  on("ui.render", { component: "Pane", requestId: DRAFT }, ($, e, next) => (shown?.inPane ? drawDraft($, e) : next(e)));
  on("ui.render", { component: "Placed" }, ($, e, next) => (shown?.row === e.props.id ? drawDraft($, e) : next(e)));
};
