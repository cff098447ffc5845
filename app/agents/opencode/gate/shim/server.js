// ctxvet's gate in OpenCode's server. This shim only carries: every decision is made by `ctxvet gate answer`.
import { insertAddition, keepAddition } from "./additions.js";
import { askOnce, converse } from "./ctxvet.js";
import { every, viewerOf } from "./mailbox.js";
import { put, remove, stamp } from "./node.js";

const POLL_MS = 250;
const REPORT_MS = 2000;
const GO_ON = "The context was left as it is. Go on with the task.";
const NOT_RUN = "OpenCode was interrupted before it could take it";

class Gate {
  sessions = new Map(); // those that have run in this server
  stopped = new AbortController();

  constructor(ctx, store) {
    Object.assign(this, { ctx, store });
  }

  // Undefined for a subagent, which is never held.
  async session(id) {
    if (!this.sessions.has(id)) {
      const { parentID } = await this.ctx.session.get({ sessionID: id });
      this.sessions.set(id, parentID ? undefined : { id, reported: 0, justCompacted: false });
    }
    return this.sessions.get(id);
  }

  // Resolves once the session has stopped working.
  idle(session) {
    session.idle ??= this.ctx.session
      .wait({ sessionID: session.id })
      .catch(() => {})
      .then(() => Object.assign(session, { idle: undefined, inTurn: false }));
    return session.idle;
  }

  async onRequest(event) {
    const session = await this.session(event.sessionID);
    if (!session) return;
    session.inTurn = true;
    void this.idle(session);
    this.report(session, false);
    this.confirmLanding(session);
    await insertAddition(this.ctx, event);
  }

  async onCompaction(event) {
    const session = await this.session(event.sessionID);
    if (!session) return;
    const answer = await this.decide(session, event);
    if (answer.action === "skip") return this.stop(session, answer);
    if (answer.action === "replace") event.result = { summary: `ctxvet: ${answer.text}`, ...answer.context };
    else if (answer.action === "native") await this.allow(session, event, answer);
    else return;
    session.landing = true;
    this.report(session, true);
  }

  async decide(session, event) {
    const interrupted = new AbortController();
    const signal = AbortSignal.any([interrupted.signal, this.stopped.signal]);
    const conversation = { model: event.model, provider: providerOf(event.messages) };
    session.talking = true;
    void this.idle(session).then(() => interrupted.abort());
    try {
      this.report(session, false);
      return await converse(this.ctx, { event: "compact", session: session.id, conversation }, signal);
    } catch (error) {
      remove(session.id, "hold");
      if (signal.aborted) return { action: "say" };
      tell(session, `ctxvet failed (${error.message}). See \`ctxvet gate status\`.`);
      // Nobody asked for a summary where the compaction was ours.
      return session.fetching ? { action: "skip", trigger: "manual" } : { action: "native" };
    } finally {
      session.talking = false;
    }
  }

  async allow(session, event, { text, addition, notice, created }) {
    if (text) event.system.push({ type: "text", text: `The user asks the summary to dwell on this: ${text}` });
    if (notice) put(session.id, "notice", { text: notice });
    if (addition) await keepAddition(this.ctx, session.id, created, addition);
  }

  // A compaction can be turned down only by interrupting the session.
  async stop(session, { text, trigger }) {
    const goesOn = session.inTurn && trigger === "manual";
    if (text) tell(session, text);
    await this.ctx.session.interrupt({ sessionID: session.id });
    await this.idle(session);
    if (goesOn) await this.ctx.session.synthetic({ sessionID: session.id, text: GO_ON, description: "ctxvet: go on" });
  }

  confirmLanding(session) {
    if (session.landing) askOnce({ event: "landed", session: session.id }).catch(() => {});
    session.landing = false;
  }

  // The client does not compact twice in a row, so until it has gone on, an approval must write a new session.
  report(session, justCompacted = session.justCompacted) {
    if (justCompacted === session.justCompacted && Date.now() - session.reported < REPORT_MS) return;
    put(session.id, "presence", { transcript: `${this.store}#${session.id}`, can_substitute: !justCompacted });
    Object.assign(session, { justCompacted, reported: Date.now() });
  }

  leave(session) {
    if (session.reported) remove(session.id, "presence");
    session.reported = 0;
  }

  // The background service outlives its terminals, so a session is ours only while it works or is shown.
  poll(session) {
    if (!session.idle) this.confirmLanding(session);
    const order = stamp(session.id, "order");
    if (!session.idle && !viewerOf(session.id) && !(order && session.reported)) return this.leave(session);
    this.report(session);
    if (order && order !== session.tried && !session.talking) return this.fetch(session, order);
  }

  async fetch(session, order) {
    Object.assign(session, { tried: order, fetching: true });
    const sessionID = session.id;
    let text = NOT_RUN;
    try {
      await this.ctx.session.compact({ sessionID, id: ownMessageId() });
      void this.idle(session);
      await this.ctx.session.wait({ sessionID });
    } catch (error) {
      text = `OpenCode could not compact (${error.message})`;
    }
    session.fetching = false;
    if (stamp(sessionID, "order") !== order) return;
    tell(session, (await askOnce({ event: "unfetched", session: sessionID, text })).text);
  }

  each(step) {
    return Promise.all([...this.sessions.values()].filter(Boolean).map(step));
  }
}

function tell(session, text) {
  put(session.id, "notice", { text, brief: true });
}

// Like the client's own, it starts with the time. By its end ctxvet knows a compaction that only fetches an order.
function ownMessageId() {
  const clock = BigInt.asUintN(48, BigInt(Date.now()) * 0x1000n).toString(16).padStart(12, "0");
  return `msg_${clock}${crypto.randomUUID().slice(0, 8)}ctxvet`;
}

function providerOf(messages) {
  return messages.flatMap((message) => message.content).flatMap((part) => Object.keys(part.providerMetadata ?? {}))[0];
}

function toolOf({ name, event, description, schema }) {
  const execute = async (given, { sessionID }) => ({
    content: (await askOnce({ event, session: sessionID, arguments: given })).text,
  });
  return { name, description, input: schema, options: { codemode: event !== "recall" }, execute };
}

async function setup(ctx) {
  // Where ctxvet is gone or broken, OpenCode works as it would without the gate.
  const started = await askOnce({ event: "start" }).catch(() => undefined);
  if (!started) return;
  const gate = new Gate(ctx, started.store);
  await ctx.session.hook("context", (event) => gate.onRequest(event).catch(() => {}));
  await ctx.session.hook("compaction", (event) => gate.onCompaction(event).catch(() => {}));
  await ctx.tool.transform((tools) => started.tools.forEach((tool) => tools.add(toolOf(tool))));
  const stopPolling = every(POLL_MS, () => gate.each((session) => gate.poll(session)));
  return () => {
    stopPolling();
    gate.stopped.abort();
    return gate.each((session) => gate.leave(session));
  };
}

export default { id: "ctxvet", setup };
