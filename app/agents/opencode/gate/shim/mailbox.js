// The files of one session that the server, the terminal and ctxvet's other processes share.
import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { MAILBOX } from "./where.js";

const SILENCE_MS = 15_000;

const file = (id, kind) => `${MAILBOX}/${id}.${kind}`;

export function put(id, kind, value) {
  const draft = file(id, `${randomUUID()}.tmp`);
  mkdirSync(MAILBOX, { recursive: true, mode: 0o700 });
  writeFileSync(draft, JSON.stringify({ version: 1, ...value }), { mode: 0o600 });
  renameSync(draft, file(id, kind));
}

export function get(id, kind) {
  try {
    return JSON.parse(readFileSync(file(id, kind), "utf8"));
  } catch {
    return undefined;
  }
}

export function remove(id, kind) {
  rmSync(file(id, kind), { force: true });
}

// When it was written; undefined where there is none.
export function stamp(id, kind) {
  return statSync(file(id, kind), { throwIfNoEntry: false })?.mtimeMs;
}

// Undefined unless its writer still runs.
export function fresh(id, kind) {
  return Date.now() - stamp(id, kind) < SILENCE_MS ? get(id, kind) : undefined;
}

// The terminal that has the session open. One that was killed leaves its file behind.
export function viewerOf(id) {
  const viewer = fresh(id, "viewer");
  try {
    return viewer && process.kill(viewer.pid, 0) ? viewer : undefined;
  } catch {
    remove(id, "viewer");
    return undefined;
  }
}

// Runs `step` until the returned function is called. A full disk must not end the client.
export function every(milliseconds, step) {
  const timer = setInterval(() => Promise.try(step).catch(() => {}), milliseconds);
  timer.unref();
  return () => clearInterval(timer);
}
