// The files that the client shares with ctxvet's other processes.
import { Pace } from "./talk.js";
import { MAILBOX } from "./where.js";

const NEAR = 0.8;

export const pace = new Pace();
export const gauge = {
  limits: undefined, // undefined where they may have changed
  order: undefined, // as last seen
  isLowered: false, // the client's trigger is ours for the moment
};

const file = (id, kind) => `${MAILBOX}/${id}.${kind}`;

export async function limitsOf($) {
  if (gauge.limits === undefined && !gauge.isLowered) {
    const limits = await readLimits($).catch(() => null);
    if (!gauge.isLowered) gauge.limits = limits;
  }
  return gauge.limits;
}

export async function report($, session, cleared = false) {
  const presence = { version: 1, transcript: session.transcript, cleared, limits: await limitsOf($), line: pace.lines?.step };
  const draft = file(session.id, `${crypto.randomUUID()}.tmp`);
  await $.fs.write(draft, JSON.stringify(presence));
  await $.fs.rename(draft, file(session.id, "presence"));
}

export async function isNearTrigger($) {
  const trigger = gauge.limits?.trigger;
  return Boolean(trigger) && (await $.session.usage()).context.tokens >= NEAR * trigger;
}

async function readLimits($) {
  const { window, breakdown } = (await $.session.usage({ breakdown: "summary" })).context;
  return { window: breakdown.rawMaxTokens, model_window: window, trigger: breakdown.autoCompactThreshold ?? 0 };
}

// Tells one order from the next; undefined where there is none.
export async function orderStamp($, session) {
  const path = file(session.id, "order");
  const stat = (await $.fs.exists(path)) ? await $.fs.stat(path).catch(() => undefined) : undefined;
  gauge.order = stat && `${session.id} ${stat.mtimeMs} ${stat.size}`;
  return gauge.order;
}

export async function remove($, id, kind) {
  await $.fs.remove(file(id, kind)).catch(() => {});
}
