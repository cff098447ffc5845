// Holds a compaction for ctxvet's answer, carries that out, and starts one where an order waits.
import { askOnce, client, complain, converse, current, passOnTyped, rowsOf, say } from "./ctxvet.js";
import { disarm, mayHaveMisled, startOver } from "./early.js";
import { orderStamp, remove } from "./mailbox.js";

const ENDING_MS = 3000;
const WITHIN_FRAME = /^Summary:\n([\s\S]*)\n\nIf you need specific details/m; // of the client's own summary

let fetching = false; // a /compact of ours is queued or running
let tried; // the last order that we ran /compact for
let oursUntil = 0; // a compaction that ends before this time went through us
let hooksOnly = false; // the client's compaction is to stop once the person's own hooks have run
let handedOver; // a new context that the transcript does not show yet
let abandoned; // a session whose compaction broke off: an interrupted hook can no longer tidy up

export async function decide($, e, next) {
  if (e.agentId) return mayHaveMisled() ? { skip: "the lowered trigger is for the main conversation" } : next(e);
  const session = await current($);
  if (!session.transcript) return next(e);
  if (e.trigger === "precompute") return { skip: "ctxvet asks when the compaction is due" };
  const wasArmed = await disarm($);
  const trigger = e.trigger === "auto" ? "auto" : "manual";
  const fetched = wasArmed || (fetching && trigger === "manual");
  const question = { event: "compact", trigger, focus: e.instructions ?? "", fetched, conversation: rowsOf(e.messages) };
  let native; // the client's own summary, where that had to serve as the draft
  const summarize = async (instructions) => {
    native = await next({ ...e, instructions }).catch(() => undefined);
    const framed = native?.messages?.[0].text ?? "";
    return framed && `<summary>${WITHIN_FRAME.exec(framed)?.[1] ?? framed}</summary>`;
  };
  [abandoned, oursUntil] = [undefined, Infinity];
  const answer = await converse($, session, question, next.signal, summarize).catch((error) => {
    abandoned = session;
    if (next.signal.aborted) return { action: "skip" };
    // Nobody asked for a summary where the compaction was ours.
    complain($, error, fetched ? "The context is unchanged." : "The client compacts by itself.");
    return { action: fetched ? "skip" : "native", context: [] };
  });
  const result = await carryOut($, e, next, answer, native?.messages && native).finally(() => (oursUntil = Date.now() + ENDING_MS));
  if (result.messages) startOver($, true);
  if (result.messages && !abandoned && answer.action !== "skip") {
    const size = (await $.fs.stat(session.transcript).catch(() => undefined))?.size;
    handedOver = size && { session, size, prompt: answer.prompt };
  }
  return result;
}

async function carryOut($, e, next, answer, native) {
  if (answer.action !== "replace" && answer.action !== "native") {
    await passOnTyped($);
    // Once the client has written a summary, it would take a skip as leave to install that.
    return native ? { messages: e.messages } : { skip: answer.text || "ctxvet changed nothing" };
  }
  const messages = answer.context.map((m) => (typeof m === "number" ? e.messages[m] : m));
  const typed = client.typed.splice(0).map((text) => ({ role: "user", text, toolUses: [] }));
  if (answer.action === "replace") {
    hooksOnly = true;
    if (answer.their_hooks && !native) await next(e).catch(() => {});
    hooksOnly = false;
    return { messages: [...messages, ...typed] };
  }
  try {
    native ??= await next(answer.text ? { ...e, instructions: answer.text } : e);
  } finally {
    if (!native?.messages) $.ui.status(undefined);
  }
  const [summary, ...tail] = native.messages ?? [];
  return summary ? { ...native, messages: [summary, ...messages, ...typed, ...tail] } : native;
}

// The person's PreCompact hooks run only within the client's own compaction.
export async function afterTheirHooks($, e, next) {
  const result = await next(e);
  return hooksOnly && !e.agent_id ? { block: "ctxvet has the new context ready" } : result;
}

// /rewind's own summary raises no `session.compact`.
export async function afterCompaction($, e, next) {
  if (e.agent_id) return next(e);
  if (Date.now() > oursUntil && client.tools.length) {
    startOver($, true);
    await restoreNotes($).catch((error) => complain($, error, "Pins and rules were not put back."));
  }
  return next(e);
}

async function restoreNotes($) {
  const { addition: text } = await askOnce($, await current($), { event: "notes", max_addition: 10_000 });
  if (text) await $.session.append({ message: { type: "user", content: [{ type: "text", text }] } });
}

// Tidies up after a compaction that broke off, fetches an order between turns, and reports a landing.
export async function follow($, session, mayFetch) {
  if (abandoned && !client.talking) {
    $.ui.status(undefined);
    await remove($, abandoned.id, "hold");
    abandoned = undefined;
  }
  const stamp = await orderStamp($, session);
  if (mayFetch && stamp && stamp !== tried && !fetching && !client.talking && !client.inTurn) {
    tried = stamp;
    void fetchOrder($, session, stamp);
  }
  if (handedOver && (await $.fs.stat(handedOver.session.transcript)).size > handedOver.size) {
    const landed = handedOver;
    handedOver = undefined;
    if (landed.prompt) void $.prompt.submit({ text: landed.prompt });
    say($, (await askOnce($, landed.session, { event: "landed" })).text);
  }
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

export async function turnDown($, session, text) {
  if (await orderStamp($, session)) say($, (await askOnce($, session, { event: "unfetched", text })).text);
}
