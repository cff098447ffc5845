// ctxvet's process and its mailbox, for a shim that has Node's modules.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { patienceFor } from "./talk.js";
import { COMMAND, MAILBOX } from "./where.js";

// Starts a process that answers questions until it is closed, or `signal` ends it.
export function open(signal) {
  const child = spawn(COMMAND[0], [...COMMAND.slice(1), "--lines"], { signal, windowsHide: true });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  let fault = "";
  child.stderr.on("data", (text) => (fault += text));
  child.stdin.on("error", () => {});
  const ended = new Promise((resolve) => child.on("error", resolve).on("close", () => resolve()));

  async function ask(question) {
    const patience = patienceFor(question);
    const limit = patience && setTimeout(() => child.kill(), patience);
    child.stdin.write(`${JSON.stringify(question, (_, value) => value?.toWellFormed?.() ?? value)}\n`);
    const line = await Promise.race([lines.next(), ended]).finally(() => clearTimeout(limit));
    if (line?.value) return JSON.parse(line.value);
    throw (await ended) ?? new Error(fault.trim().split("\n").at(-1) || "no answer");
  }

  return { ask, close: () => child.stdin.end() };
}

const file = (name, kind) => `${MAILBOX}/${name}.${kind}`;

export function put(name, kind, value) {
  const draft = file(name, `${randomUUID()}.tmp`);
  mkdirSync(MAILBOX, { recursive: true, mode: 0o700 });
  writeFileSync(draft, JSON.stringify({ version: 1, ...value }), { mode: 0o600 });
  renameSync(draft, file(name, kind));
}

export function get(name, kind) {
  try {
    return JSON.parse(readFileSync(file(name, kind), "utf8"));
  } catch {
    return undefined;
  }
}

export function remove(name, kind) {
  rmSync(file(name, kind), { force: true });
}

// Returns when a file was written, which tells one order from the next; undefined where there is none.
export function stamp(name, kind) {
  return statSync(file(name, kind), { throwIfNoEntry: false })?.mtimeMs;
}

// Returns a function that gives the choice with which an open dialog has settled itself, if it has.
export function settled(name, dialog) {
  const deadline = Date.now() + (dialog.seconds ?? Infinity) * 1000;
  return () => {
    if (stamp(name, "order")) return "order";
    return Date.now() >= deadline ? "timeout" : undefined;
  };
}
