// Folds before the client would compact: when to ask ctxvet, its offer, and how to start a compaction in mid-turn.
import { client, complain, converseAside, current, passOnTyped } from "./ctxvet.js";
import { gauge, limitsOf, orderStamp, pace } from "./mailbox.js";

// The client ends a task after three compactions that came within fewer steps of each other.
const STEPS_APART = 4;
const SUBAGENT_GRACE_MS = 1000;
const QUIET = /\bcommit\b|"completed"/;

let offer;
let steps = STEPS_APART; // since the last compaction
let saved; // the person's own values of the two variables, while ours are set
let disarmed = 0;
let lastFault = "";

// In a turn, only the client's own trigger can start a compaction. So that is lowered for one request.
async function arm($) {
  if (saved) return;
  gauge.isLowered = true;
  saved = [await $.env.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW"), await $.env.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")];
  await $.env.set("CLAUDE_CODE_AUTO_COMPACT_WINDOW", "100000");
  await $.env.set("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", "1");
}

// Returns whether the trigger was lowered.
export async function disarm($) {
  const own = saved;
  if (!own) return false;
  [saved, disarmed] = [undefined, Date.now()];
  await $.env.set("CLAUDE_CODE_AUTO_COMPACT_WINDOW", own[0]);
  await $.env.set("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", own[1]);
  gauge.isLowered = false;
  return true;
}

// The variables hold for the whole process, so they can make a subagent compact too.
export function mayHaveMisled() {
  return Boolean(saved) || Date.now() - disarmed < SUBAGENT_GRACE_MS;
}

export function startOver($, compacted = false) {
  if (compacted) steps = 0;
  pace.forget();
  setOffer($, undefined);
}

function setOffer($, next) {
  offer = next;
  $.ui.invalidate("ui.render");
}

async function canArm($) {
  return (await limitsOf($))?.trigger !== 0;
}

// Returns whether an order waits. Most calls start no process, and ask the client for one figure.
async function weigh($, event, fields = {}, quiet = false) {
  if (!client.tools.length) return false;
  const { context, promptCache } = await $.session.usage();
  const asksAnyway = context.tokens >= (gauge.limits?.trigger || Infinity); // the client is about to compact
  const isDue = pace.isDue(event, context.tokens, quiet) && !client.talking && !asksAnyway;
  if (!isDue && !gauge.order) return false;
  const session = await current($);
  if (isDue && session.transcript) {
    const cold = promptCache?.expiresAt === undefined ? undefined : promptCache.expiresAt < Date.now();
    await exchange($, { event, cold, can_fetch_in_turn: await canArm($), ...fields });
  }
  return Boolean(await orderStamp($, session));
}

async function exchange($, question) {
  try {
    setOffer($, pace.heed(await converseAside($, { ...question, trigger: "early" })).offer);
  } catch (error) {
    if (error.message !== lastFault) complain($, error, "No fold is offered for now.");
    lastFault = error.message;
    const later = ((await $.session.usage()).context.tokens ?? 0) + 50_000;
    pace.heed({ lines: { step: later, quiet: later, cold: later } });
  }
}

export async function onStep($, e, next) {
  const result = await next(e);
  if (e.agent_id) return result;
  steps += 1;
  const quiet = e.tool_calls.some((call) => QUIET.test(JSON.stringify(call.tool_input).slice(0, 10_000)));
  if (steps >= STEPS_APART && (await weigh($, "step", {}, quiet)) && (await canArm($))) await arm($);
  return result;
}

export async function onTurnEnd($) {
  await disarm($);
  if (client.interactive) await weigh($, "idle");
}

export async function onPrompt($, e, next) {
  if (e.turnId) return next(e);
  const isTyped = e.origin.kind === "composer";
  if (client.showsNotice && isTyped) $.ui.status(undefined);
  client.inTurn = true; // so that no /compact of ours is queued behind the prompt
  let entered;
  try {
    const isOrdered = await weigh($, "prompt", isTyped ? {} : { can_ask: false });
    if (isOrdered && (await canArm($))) await arm($);
    else if (isOrdered && isTyped) return { drop: "Auto-compact is off, so ctxvet folds first. Then press Enter again." };
    const added = e.command ? [] : client.typed.splice(0);
    entered = await next(added.length ? { ...e, text: [e.text, ...added].join("\n\n") } : e);
    return entered;
  } finally {
    if (!entered || entered.drop) {
      client.inTurn = false;
      await disarm($);
    }
  }
}

async function press($, choice) {
  setOffer($, undefined);
  await exchange($, { event: "choice", choice });
  if (!(await orderStamp($, await current($)))) await passOnTyped($);
}

// A digit presses a button only while it is alone in the prompt box.
export function drawOffer($, e, next) {
  if (!offer || e.props.hasSurvey) return next(e);
  const { Box, Button, Text } = $.ui.resolve(e);
  const buttons = offer.choices.map(({ key, label }, index) =>
    h(Button, { key, label, plain: true, hotkey: String(index + 1), onPress: () => void press($, key) }),
  );
  return h(Box, { columnGap: 2, flexWrap: "wrap", paddingLeft: 2 }, h(Text, {}, offer.text), ...buttons);
}
