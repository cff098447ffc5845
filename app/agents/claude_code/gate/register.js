// ctxvet's gate. This shim only carries messages: every decision is made by `ctxvet gate answer`.
import { COMMAND, MAILBOX } from "./where.js";

const POLL_MS = 250;
const REPORT_MS = 2000;
const TOOL = {
  name: "compact",
  description:
    "Ask the user to compact this conversation, for example when a phase of the work has ended. " +
    "It files a request for their review and changes nothing by itself.",
  inputSchema: {
    type: "object",
    properties: { focus: { type: "string", description: "What the checkpoint must keep." } },
  },
};

let reported = { id: "", at: 0 };
let cleared; // the session that /clear left last
let fetching = false; // a /compact of ours is queued or running
let tried; // the last order that we ran /compact for
let handedOver; // a new context that the transcript does not show yet
let polling = false;
let lastFault = "";

const file = (id, kind) => `${MAILBOX}/${id}.${kind}`;

async function current($) {
  return { id: await $.session.id(), transcript: (await $.session.info()).transcriptPath };
}

async function ask($, session, question) {
  const stdin = JSON.stringify({ version: 1, transcript: session.transcript, ...question });
  const done = await $.process.run(COMMAND, { stdin, timeoutMs: 60_000 });
  if (done.exitCode !== 0) throw new Error(done.stderr.trim().split("\n").at(-1) || `exit ${done.exitCode}`);
  return JSON.parse(done.stdout);
}

function complain($, error, consequence) {
  $.ui.log(`ctxvet failed (${error.message}). ${consequence} See \`ctxvet gate status\`.`);
}

async function report($, session, wasCleared) {
  const draft = file(session.id, "tmp");
  await $.fs.write(draft, JSON.stringify({ version: 1, transcript: session.transcript, cleared: wasCleared }));
  await $.fs.rename(draft, file(session.id, "presence"));
}

async function orderStamp($, session) {
  const stat = await $.fs.stat(file(session.id, "order")).catch(() => undefined);
  return stat && `${session.id} ${stat.mtimeMs} ${stat.size}`;
}

async function turnDown($, session, reason) {
  if (await orderStamp($, session)) $.ui.log((await ask($, session, { event: "unfetched", reason })).text);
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

async function poll($, mayFetch) {
  const session = await current($);
  const now = await $.clock.now();
  if (!session.transcript) return;
  if (session.id !== reported.id || Math.abs(now - reported.at) >= REPORT_MS) {
    reported = { id: session.id, at: now };
    await report($, session, false);
    if (cleared && cleared.id !== session.id) {
      await report($, cleared, true);
      await turnDown($, cleared, "");
    }
  }
  if (handedOver && (await $.fs.stat(handedOver.session.transcript)).size > handedOver.size) {
    const landed = handedOver.session;
    handedOver = undefined;
    await ask($, landed, { event: "landed" });
  }
  const stamp = await orderStamp($, session);
  if (mayFetch && stamp && stamp !== tried && !fetching) {
    tried = stamp;
    void fetchOrder($, session, stamp);
  }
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

async function decide($, e, next) {
  const session = await current($);
  if (e.agentId || !session.transcript) return next(e);
  if (e.trigger === "precompute") return { skip: "ctxvet decides when the compaction is due" };
  const fetched = fetching && e.trigger !== "auto";
  let answer;
  try {
    answer = await ask($, session, {
      event: "compact",
      trigger: e.trigger === "auto" ? "auto" : "manual",
      focus: e.instructions ?? "",
      fetched,
      rows: e.messages.map((m) => ({ handle: m.handle, blank: m.role === "assistant" && !m.text && !m.toolUses.length })),
    });
  } catch (error) {
    // Nobody asked for a native summary where the /compact was ours.
    complain($, error, fetched ? "The context is unchanged." : "The client compacts by itself.");
    return fetched ? { skip: "ctxvet failed" } : next(e);
  }
  if (answer.action === "skip") return { skip: answer.text };
  const messages = answer.messages.map((m) => (typeof m === "number" ? e.messages[m] : m));
  if (answer.action === "replace") {
    handedOver = { session, size: (await $.fs.stat(session.transcript)).size };
    return { messages };
  }
  const native = await next(answer.text ? { ...e, instructions: answer.text } : e);
  if (!native.messages || !messages.length) return native;
  return { ...native, messages: [native.messages[0], ...messages, ...native.messages.slice(1)] };
}

export const register = (on) => {
  on("session.start", async ($, e, next) => {
    const started = await next(e);
    await tick($, false); // no command can run until the session has started
    $.clock.every(POLL_MS, () => tick($, true));
    await $.tool.register(TOOL);
    return started;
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

  on("tool.call", { tool: "mcp__ctxvet__compact" }, async ($, e) => {
    if (e.agentId) return { deny: "Only the main conversation can ask for a compaction." };
    try {
      const answer = await ask($, await current($), { event: "request", trigger: "agent", focus: String(e.focus ?? "") });
      $.ui.log(answer.text);
      return { result: "The request is filed for the user's review. Nothing has changed yet; carry on." };
    } catch (error) {
      return { deny: `ctxvet failed: ${error.message}` };
    }
  });
};
