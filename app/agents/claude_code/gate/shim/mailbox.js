// The files that the client shares with ctxvet's other processes.
import { MAILBOX } from "./where.js";

const NEAR = 0.8;

let limits; // undefined where they may have changed

const file = (id, kind) => `${MAILBOX}/${id}.${kind}`;

export function forgetLimits() {
  limits = undefined;
}

export async function report($, session, cleared = false) {
  limits ??= await readLimits($).catch(() => null);
  const draft = file(session.id, `${crypto.randomUUID()}.tmp`);
  await $.fs.write(draft, JSON.stringify({ version: 1, transcript: session.transcript, cleared, limits }));
  await $.fs.rename(draft, file(session.id, "presence"));
}

export async function isNearTrigger($) {
  return Boolean(limits?.trigger) && (await $.session.usage()).context.tokens >= NEAR * limits.trigger;
}

async function readLimits($) {
  const { window, breakdown } = (await $.session.usage({ breakdown: "summary" })).context;
  return { window: breakdown.rawMaxTokens, model_window: window, trigger: breakdown.autoCompactThreshold ?? 0 };
}

// Tells one order from the next; undefined where there is none.
export async function orderStamp($, session) {
  const path = file(session.id, "order");
  const stat = (await $.fs.exists(path)) ? await $.fs.stat(path).catch(() => undefined) : undefined;
  return stat && `${session.id} ${stat.mtimeMs} ${stat.size}`;
}

export async function remove($, id, kind) {
  await $.fs.remove(file(id, kind)).catch(() => {});
}
