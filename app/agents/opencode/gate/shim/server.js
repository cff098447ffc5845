// ctxvet's gate in OpenCode's server: it hands each event to its session.
import { restore } from "./context.js";
import { every } from "./mailbox.js";
import { open } from "./node.js";
import { Session } from "./session.js";
import { askOnce } from "./talk.js";

const POLL_MS = 250;

function toolOf({ name, event, description, schema }) {
  const execute = async (given, { sessionID }) => ({
    content: (await askOnce(open, { event, session: sessionID, arguments: given })).text,
  });
  return { name, description, input: schema, options: { codemode: event !== "recall" }, execute };
}

// Returns undefined for a subagent, which is never held.
async function meet(ctx, store, sessionID, stopped) {
  if ((await ctx.session.get({ sessionID })).parentID) return undefined;
  const session = new Session(ctx, store, sessionID, stopped);
  const measured = (await ctx.session.context({ sessionID })).findLast((one) => one.type === "assistant" && one.tokens);
  if (measured) session.count(measured.tokens);
  return session;
}

async function countTokens(ctx, sessions, signal) {
  for await (const { data } of ctx.event.subscribe({ types: ["session.step.ended"], signal })) {
    (await sessions.get(data.sessionID))?.count(data.tokens);
  }
}

async function setup(ctx) {
  if (/^2\.[01]\./.test(ctx.app.version)) return; // `ctxvet gate status` says that these are too old.
  for (const request of ["context", "compaction", "generate"]) {
    await ctx.session.hook(request, (event) => restore(ctx, event).catch(() => {}));
  }
  // Where ctxvet is gone or broken, OpenCode compacts as it would without the gate.
  const started = await askOnce(open, { event: "start" }).catch(() => undefined);
  if (!started) return;
  const sessions = new Map(); // those that have run in this server, each as a promise
  const stopped = new AbortController();
  const each = (step) => Promise.all([...sessions.values()].map(async (session) => (await session) && step(await session)));
  const handlers = { prompt: "onPrompt", context: "onRequest", compaction: "onCompaction" };
  for (const [hook, handler] of Object.entries(handlers)) {
    await ctx.session.hook(hook, async (event) => {
      const { sessionID } = event;
      if (!sessions.has(sessionID)) {
        sessions.set(sessionID, meet(ctx, started.store, sessionID, stopped.signal).catch(() => {}));
      }
      await (await sessions.get(sessionID))?.[handler](event).catch(() => {});
    });
  }
  await ctx.tool.transform((tools) => started.tools.forEach((tool) => tools.add(toolOf(tool))));
  countTokens(ctx, sessions, stopped.signal).catch(() => {});
  const stopPolling = every(POLL_MS, () => each((session) => session.poll()));
  return () => {
    stopPolling();
    stopped.abort();
    return each((session) => session.leave());
  };
}

export default { id: "ctxvet", setup };
