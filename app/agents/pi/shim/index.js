// ctxvet's gate. This extension only shows and carries: every decision is made by `ctxvet gate answer`.
import { askOnce, complain, connect, say, showStatus, state } from "./ctxvet.js";
import { drawOffer, show } from "./dialog.js";
import { put, remove, stamp } from "./node.js";
import * as session from "./session.js";
import * as talk from "./talk.js";

const POLL_MS = 250;
const REPORT_MS = 2000;
// Each would move the conversation while an order is being applied to it.
const MUST_WAIT = ["before_agent_start", "user_bash", "session_before_tree", "session_before_fork"];

export default function (pi) {
  const ended = new AbortController();
  const timers = [];
  const pace = new talk.Pace();
  let offer;
  let weighing; // the question that was asked when the last turn ended
  let mailbox; // undefined where ctxvet is gone or broken, or pi stores no session
  let talking = 0; // exchanges under way, which fetch an order themselves
  let fetching;
  let tried; // the last order that was fetched
  let handedOver; // the answer that pi's compaction is carrying out
  let putOffAt; // the leaf at which the person said "not now": pi asks there again before the next prompt
  let owesRetry = false; // pi retries an overflowed request only after a compaction entry

  async function converse(ctx, first, abort = ended.signal) {
    const signal = AbortSignal.any([abort, ended.signal]);
    talking += 1;
    try {
      session.storeLeaf(pi, ctx);
      const client = {
        open: () => connect(ctx, signal),
        async show(dialog) {
          const reply = await show(ctx, mailbox, dialog, signal);
          state.hasAnswered ||= !["timeout", "order", "later"].includes(reply.choice);
          return reply;
        },
        summarize: (prompt) => session.summarize(pi, ctx, prompt, signal),
      };
      return await talk.converse(client, first);
    } finally {
      talking -= 1;
    }
  }

  function setOffer(ctx, next) {
    offer = next;
    drawOffer(ctx, offer);
  }

  function forget(_, ctx) {
    pace.forget();
    setOffer(ctx, undefined);
  }

  async function confirm(ctx, answer) {
    forget(undefined, ctx);
    const landed = await askOnce(ctx, { event: "landed" }).catch(() => answer); // the next ctxvet to run catches up
    session.appendPrompts(ctx, answer.typed);
    // pi redraws its window after a compaction.
    timers.push(setTimeout(() => say(ctx, landed.text, landed.notice ? "warning" : "info"), POLL_MS));
  }

  // Outside a compaction, a running turn may be between a call and its result, so pi has to place the words.
  function passOnTyped(ctx, { typed }) {
    if (!ctx.signal) return session.appendPrompts(ctx, typed);
    for (const text of typed) pi.sendUserMessage(text, { deliverAs: session.alternates(ctx) ? "followUp" : "steer" });
  }

  // Asks whether a fold pays, but only once the context has passed the size that ctxvet named.
  async function weigh(ctx, event) {
    await weighing;
    if (!mailbox || talking || !pace.isDue(event, ctx.getContextUsage()?.tokens ?? undefined)) return;
    await askEarly(ctx, { event, cold: session.isKeptWarm(ctx) ? false : null }).catch(() => {}); // the task goes on
  }

  async function askEarly(ctx, question) {
    const answer = pace.heed(await converse(ctx, { ...question, trigger: "early" }));
    setOffer(ctx, answer.offer);
    say(ctx, answer.text);
    passOnTyped(ctx, answer);
  }

  async function choose(ctx, choice) {
    setOffer(ctx, undefined);
    await askEarly(ctx, { event: "choice", choice }).catch((error) => complain(ctx, error, "The context is unchanged."));
  }

  async function beforePrompt(event, ctx) {
    if (state.showsNotice) showStatus(ctx, "");
    await fetching;
    if (event.streamingBehavior) return;
    await weigh(ctx, "prompt");
    await fetchOrder(ctx, false);
  }

  async function afterStep(event, ctx) {
    if (event.toolResults.length) await weigh(ctx, "step");
    await fetchOrder(ctx, false);
  }

  async function decide(event, ctx) {
    await fetching;
    if (!ctx.sessionManager.getSessionFile() || !session.canAppend(pi, ctx)) return undefined;
    if (handedOver?.fetched) return undefined;
    if (event.reason === "threshold" && ctx.sessionManager.getLeafId() === putOffAt) return { cancel: true };
    if (event.reason === "overflow" && mailbox) remove(mailbox, "hold"); // it can be put off no longer
    const trigger = event.reason === "manual" ? "manual" : "auto";
    const question = { event: "compact", trigger, focus: event.customInstructions ?? "" };
    try {
      return await carryOut(event, ctx, await converse(ctx, { ...question, can_defer: !event.willRetry }, event.signal));
    } catch (error) {
      if (mailbox) remove(mailbox, "hold");
      if (ended.signal.aborted) return { cancel: true };
      showStatus(ctx, "");
      if (event.signal.aborted) return { cancel: true };
      complain(ctx, error, "pi compacts by itself.");
      return undefined;
    }
  }

  // Of the summaries that extensions return, the last wins. A cancellation beats them all, but shows as an error after
  // `/compact`, so there the summary is returned unless another extension is known to compete.
  async function carryOut(event, ctx, answer) {
    const compaction = answer.action === "replace" ? session.append(ctx, answer.context) : undefined;
    if (answer.action === "native" || (compaction && event.reason === "manual" && !answer.is_contested)) {
      handedOver = answer;
      return compaction && { compaction };
    }
    if (answer.action === "replace") {
      if (compaction) session.appendCompaction(ctx, compaction);
      owesRetry = event.willRetry;
      await confirm(ctx, answer);
      return { cancel: true };
    }
    session.appendPrompts(ctx, answer.typed);
    if (event.reason === "threshold") putOffAt = ctx.sessionManager.getLeafId();
    return { cancel: true };
  }

  async function afterCompaction(event, ctx) {
    const answer = handedOver;
    handedOver = undefined;
    if (!answer) return forget(event, ctx);
    if (answer.addition) session.addToSummary(ctx, event.compactionEntry, answer.addition);
    await confirm(ctx, answer);
  }

  function fetchOrder(ctx, isIdle) {
    const order = mailbox && stamp(mailbox, "order");
    if (!order || order === tried || talking || fetching) return fetching;
    tried = order;
    fetching = applyOrder(ctx, isIdle)
      .catch((error) => ended.signal.aborted || complain(ctx, error, "The approved change was not applied."))
      .finally(() => (fetching = undefined));
    return fetching;
  }

  async function applyOrder(ctx, isIdle) {
    const answer = await converse(ctx, { event: "compact", fetched: true });
    if (answer.action === "native") {
      handedOver = { ...answer, fetched: true };
      if (isIdle) compactNatively(ctx);
    } else if (answer.action === "replace") {
      const compaction = session.append(ctx, answer.context);
      if (compaction) session.appendCompaction(ctx, compaction);
      await confirm(ctx, answer);
      const prompt = { customType: "ctxvet", content: answer.prompt, display: true };
      if (answer.prompt && isIdle) pi.sendMessage(prompt, { triggerTurn: true });
    } else say(ctx, answer.text);
  }

  // It would stop a running turn, so it waits for pi to be idle.
  function compactNatively(ctx) {
    if (!handedOver?.fetched || handedOver.started) return;
    handedOver.started = true;
    ctx.compact({ customInstructions: handedOver.text || undefined });
  }

  function every(milliseconds, ctx, step) {
    let lastFault = "";
    const guarded = () => {
      try {
        step();
      } catch (error) {
        if (error.message !== lastFault) complain(ctx, error, "Approvals may not reach this session.");
        lastFault = error.message;
      }
    };
    guarded();
    timers.push(setInterval(guarded, milliseconds).unref());
  }

  async function start(_, ctx) {
    const transcript = ctx.sessionManager.getSessionFile();
    if (!transcript && !process.env.CTXVET_PROBE) return;
    if (!session.canAppend(pi, ctx)) return say(ctx, "ctxvet's gate does not work with this version of pi.", "warning");
    // Where ctxvet is gone or broken, that is said when it matters: at a compaction.
    const answer = await askOnce(ctx, { event: "start" }).catch(() => undefined);
    if (!answer || ended.signal.aborted) return;
    mailbox = answer.mailbox;
    say(ctx, answer.text, "warning");
    answer.tools.forEach(registerTool);
    every(REPORT_MS, ctx, () => put(mailbox, "presence", { transcript, limits: session.limits(pi, ctx) }));
    every(POLL_MS, ctx, () => {
      if (!ctx.isIdle()) return;
      compactNatively(ctx);
      void fetchOrder(ctx, true);
    });
  }

  function registerTool({ name, event, description, schema }) {
    pi.registerTool({
      name: `ctxvet_${name}`,
      label: `ctxvet ${name}`,
      description,
      parameters: schema,
      async execute(_id, given, signal, _onUpdate, ctx) {
        const { text } = await askOnce(ctx, { event, arguments: given }, signal);
        return { content: [{ type: "text", text }], details: {} };
      },
    });
  }

  function stop() {
    ended.abort();
    timers.forEach(clearInterval);
    if (mailbox) remove(mailbox, "presence");
  }

  async function menu(focus, ctx) {
    if (!mailbox) return say(ctx, "ctxvet does not follow this session. See `ctxvet gate status`.", "warning");
    if (offer?.choices.some(({ key }) => key === focus)) return choose(ctx, focus);
    try {
      const answer = await converse(ctx, { event: "menu", trigger: "menu", focus });
      passOnTyped(ctx, answer);
      say(ctx, answer.text);
    } catch (error) {
      if (!ended.signal.aborted) complain(ctx, error, "The context is unchanged.");
    }
  }

  pi.on("session_start", start);
  pi.on("session_shutdown", stop);
  pi.on("session_before_compact", decide);
  pi.on("session_compact", afterCompaction);
  pi.on("session_compact_failed", (_, ctx) => {
    if (handedOver) showStatus(ctx, "");
    handedOver = undefined;
  });
  pi.on("session_tree", (_, ctx) => void (mailbox && session.storeLeaf(pi, ctx)));
  pi.on("session_tree", forget);
  pi.on("model_select", forget);
  pi.on("turn_end", afterStep);
  pi.on("agent_settled", (_, ctx) => void (weighing = ctx.mode === "tui" && weigh(ctx, "idle").catch(() => {})));
  pi.on("agent_before_settle", (event) => {
    const retries = owesRetry && event.context.canContinue;
    owesRetry = false;
    return retries ? { continue: true } : undefined;
  });
  pi.on("input", beforePrompt);
  for (const name of MUST_WAIT) pi.on(name, async () => void (await fetching));
  for (const index of [0, 1, 2]) {
    const handler = (ctx) => offer?.choices[index] && choose(ctx, offer.choices[index].key);
    pi.registerShortcut(`alt+${index + 1}`, { description: "Answer ctxvet's offer", handler });
  }
  pi.registerCommand("ctxvet", { description: "Show how full the context is, and make room", handler: menu });
}
