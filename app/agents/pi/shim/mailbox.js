// The files that pi shares with ctxvet's other processes. `stem` is their path less the suffix.
import { mkdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

export function report(stem, presence) {
  const draft = `${stem}.${process.pid}.tmp`;
  mkdirSync(dirname(stem), { recursive: true, mode: 0o700 });
  writeFileSync(draft, JSON.stringify({ version: 1, ...presence }), { mode: 0o600 });
  renameSync(draft, `${stem}.presence`);
}

// Tells one order from the next; undefined where there is none.
export function orderStamp(stem) {
  const status = statSync(`${stem}.order`, { throwIfNoEntry: false });
  return status && `${status.mtimeMs} ${status.size}`;
}

export function remove(stem, kind) {
  rmSync(`${stem}.${kind}`, { force: true });
}
