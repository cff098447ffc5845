// The files of one session that the server, the terminal and ctxvet's other processes share.
import { get, remove, stamp } from "./node.js";

const SILENCE_MS = 15_000;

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
