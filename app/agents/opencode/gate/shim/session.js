// One session in OpenCode's server. It only carries: every decision is made by `ctxvet gate answer`.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { draft, keepAddition, providerOf } from "./context.js";
import { viewerOf } from "./mailbox.js";
import { get, open, put, remove, settled, stamp } from "./node.js";
import { askOnce, converse, Pace } from "./talk.js";

const WATCH_MS = 100;
const REPORT_MS = 2000;
const GO_ON = "The context was left as it is. Go on with the task.";
const NOT_RUN = "OpenCode was interrupted before it could take it";

export class Session {
  pace = new Pace();
  tokens; // as the last call counted them; undefined where none has measured this context
  reported = 0;
  justCompacted = false;

  constructor(ctx, store, sessionID, stopped) {
    Object.assign(this, { ctx, store, sessionID, stopped });
  }

  count({ input, output, reasoning, cache }) {
    this.tokens = input + output + reasoning + cache.read + cache.write;
  }

  // Resolves once the session has stopped working.
  idle() {
    this.working ??= this.ctx.session
      .wait({ sessionID: this.sessionID })
      .catch(() => {})
      .then(() => Object.assign(this, { working: undefined, hasEnded: this.inTurn, inTurn: false }));
    return this.working;
  }

  // A prompt is sent whatever comes of this.
  async onPrompt({ metadata }) {
    if (this.working || metadata?.ctxvet) return;
    if ((await this.askIfDue("prompt"))?.action === "fetch") await this.fetch();
  }

  async onRequest({ model }) {
    const isFirst = !this.inTurn;
    this.inTurn = true;
    void this.idle();
    this.report(false);
    void this.confirmLanding();
    if (this.model && this.model !== model.id) this.forget();
    this.model = model.id;
    // The compaction waits for this request, so it cannot be awaited here.
    if (!isFirst && (await this.askIfDue("step"))?.action === "fetch") void this.fetch();
  }

  async onCompaction(event) {
    this.forget();
    const answer = await this.decide(event);
    if (answer.action === "skip") await this.stop(answer);
    if (answer.action === "replace") event.result = { summary: `ctxvet: ${answer.text}`, ...answer.context };
    if (answer.action === "native") await this.allow(event, answer);
    if (answer.action === "replace" || answer.action === "native") {
      Object.assign(this, { landing: true, tokens: undefined });
      this.report(true);
    }
    void this.passOn(answer);
  }

  // Follows ctxvet's steps, with its dialogs shown in the terminal.
  async talk(question, signal = this.stopped) {
    const { ctx, sessionID } = this;
    const client = {
      open: () => open(signal),
      show: (dialog) => this.show(dialog, signal, question.trigger === "early"),
      summarize: (prompt) => draft(ctx, sessionID, prompt).catch(() => ""),
    };
    const viewer = viewerOf(sessionID);
    this.talking = true;
    try {
      this.report();
      return await converse(client, { ...question, session: sessionID, viewer, can_ask: Boolean(viewer) });
    } finally {
      this.talking = false;
    }
  }

  async show(dialog, signal, endsWithTerminal) {
    const { sessionID } = this;
    const id = randomUUID();
    const outcome = settled(sessionID, dialog);
    put(sessionID, "dialog", { ...dialog, id });
    try {
      for (;;) {
        const reply = get(sessionID, "reply");
        if (reply?.id === id) return { event: "choice", choice: reply.choice, text: reply.text };
        if (outcome()) return { event: "choice", choice: outcome() };
        if (endsWithTerminal && !viewerOf(sessionID)) return { event: "choice", choice: "timeout" };
        await sleep(WATCH_MS, undefined, { signal });
      }
    } finally {
      remove(sessionID, "dialog");
      remove(sessionID, "reply");
    }
  }

  async askIfDue(event) {
    const isWatched = Boolean(viewerOf(this.sessionID));
    if (isWatched !== this.isWatched) this.pace.forget(); // Nothing is offered where nobody can see it.
    this.isWatched = isWatched;
    if (!this.tokens || this.talking || this.fetching) return undefined;
    return this.pace.isDue(event, this.tokens) ? this.askEarly({ event }) : undefined;
  }

  async askEarly(question) {
    const answer = this.pace.heed(await this.talk({ ...question, trigger: "early" }));
    if (answer.offer) put(this.sessionID, "offer", answer.offer);
    else remove(this.sessionID, "offer");
    this.tell(answer.text);
    void this.passOn(answer);
    return answer;
  }

  forget() {
    this.pace.forget();
    remove(this.sessionID, "offer");
  }

  async decide(event) {
    const interrupted = new AbortController();
    const signal = AbortSignal.any([interrupted.signal, this.stopped]);
    const conversation = { model: event.model, provider: providerOf(event.messages) };
    void this.idle().then(() => interrupted.abort());
    this.report(false);
    try {
      return await this.talk({ event: "compact", conversation }, signal);
    } catch (error) {
      remove(this.sessionID, "hold");
      // Otherwise the client would write its summary unasked while it closes.
      if (this.stopped.aborted) return { action: "skip" };
      if (signal.aborted) return { action: "say" };
      this.tell(`ctxvet failed (${error.message}). See \`ctxvet gate status\`.`);
      // Nobody asked for a summary where the compaction was ours.
      return this.fetching ? { action: "skip", trigger: "manual" } : { action: "native" };
    }
  }

  async allow(event, { text, addition, notice, created }) {
    if (text) event.system.push({ type: "text", text: `The user asks the summary to dwell on this: ${text}` });
    if (notice) put(this.sessionID, "notice", { text: notice });
    if (addition) await keepAddition(this.ctx, this.sessionID, created, addition);
  }

  // A compaction can be turned down only by interrupting the session.
  async stop({ text, trigger }) {
    const { ctx, sessionID } = this;
    const goesOn = this.inTurn && trigger === "manual";
    this.tell(text);
    await ctx.session.interrupt({ sessionID });
    await this.idle();
    if (goesOn) await ctx.session.synthetic({ sessionID, text: GO_ON, description: "ctxvet: go on" });
  }

  // What the person typed into a dialog reaches the agent as their message, without starting a turn.
  async passOn({ typed, alternates }) {
    if (!typed?.length) return;
    if (!this.inTurn) await this.idle();
    const prompt = { sessionID: this.sessionID, text: typed.join("\n\n"), metadata: { ctxvet: { alternates } }, resume: false };
    const report = (error) => this.tell(`What you typed was not passed on (${error.message}).`);
    await this.ctx.session.prompt(prompt).catch(report);
  }

  tell(text) {
    if (text) put(this.sessionID, "notice", { text, brief: true });
  }

  async confirmLanding() {
    if (!this.landing) return;
    this.landing = false;
    const { notice } = await askOnce(open, { event: "landed", session: this.sessionID }).catch(() => ({}));
    if (notice) put(this.sessionID, "notice", { text: notice });
  }

  // The client does not compact twice in a row, so until it has gone on, an approval must write a new session.
  report(justCompacted = this.justCompacted) {
    if (justCompacted === this.justCompacted && Date.now() - this.reported < REPORT_MS) return;
    put(this.sessionID, "presence", { transcript: `${this.store}#${this.sessionID}`, can_substitute: !justCompacted });
    Object.assign(this, { justCompacted, reported: Date.now() });
  }

  leave() {
    if (!this.reported) return;
    remove(this.sessionID, "presence");
    this.forget();
    this.reported = 0;
  }

  // The background service outlives its terminals, so a session is ours only while it works or is shown.
  async poll() {
    if (!this.working) void this.confirmLanding();
    const order = stamp(this.sessionID, "order");
    const isWatched = viewerOf(this.sessionID);
    if (!this.working && !isWatched && !this.talking && !(order && this.reported)) return this.leave();
    this.report();
    if (this.talking) return;
    if (order) return this.fetch();
    const pressed = get(this.sessionID, "press");
    if (pressed) {
      remove(this.sessionID, "press");
      return this.askEarly({ event: "choice", choice: pressed.choice });
    }
    if (this.hasEnded && !this.working && isWatched) {
      this.hasEnded = false;
      return this.askIfDue("idle");
    }
  }

  async fetch() {
    const { ctx, sessionID } = this;
    const order = stamp(sessionID, "order");
    if (!order || order === this.tried) return;
    Object.assign(this, { tried: order, fetching: true });
    let text = NOT_RUN;
    try {
      await ctx.session.compact({ sessionID, id: ownMessageId() });
      while (stamp(sessionID, "order") === order || this.talking) {
        if (await Promise.race([this.idle(), sleep(WATCH_MS)])) break;
      }
      if (!this.inTurn) await this.working;
    } catch (error) {
      text = `OpenCode could not compact (${error.message})`;
    }
    this.fetching = false;
    if (stamp(sessionID, "order") !== order) return;
    this.tell((await askOnce(open, { event: "unfetched", session: sessionID, text })).text);
  }
}

// Like the client's own, it starts with the time. By its end ctxvet knows a compaction that only fetches an order.
function ownMessageId() {
  const clock = BigInt.asUintN(48, BigInt(Date.now()) * 0x1000n).toString(16).padStart(12, "0");
  return `msg_${clock}${randomUUID().slice(0, 8)}ctxvet`;
}
