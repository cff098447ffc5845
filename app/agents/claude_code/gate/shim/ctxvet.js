// Asks ctxvet, shows its dialogs, and keeps the status line that comes with its answer.
import { show } from "./dialog.js";
import { report } from "./mailbox.js";
import * as talk from "./talk.js";
import { COMMAND } from "./where.js";

let standby;

export const client = {
  isTooOld: false,
  interactive: false,
  tools: [], // none where ctxvet is gone or broken
  started: Promise.resolve(), // ctxvet has been told of this session
  talking: 0, // exchanges under way, which fetch an order themselves
  inTurn: false,
  showsNotice: false,
  typed: [], // what the person typed into a dialog, until the agent has it
};

// In a client that is too old no session has a transcript, so the plugin leaves everything to the hooks.
export async function current($) {
  if (client.isTooOld) return {};
  return { id: await $.session.id(), transcript: (await $.session.info()).transcriptPath };
}

export function rowsOf(messages) {
  return messages.map((m) => ({ handle: m.handle, blank: m.role === "assistant" && !m.text && !m.toolUses.length }));
}

// `otherwise` writes a summary where the session's last request cannot be repeated.
export async function converse($, session, first, signal, otherwise = () => "") {
  client.talking += 1;
  try {
    await client.started;
    if (client.tools.length) await report($, session);
    const steps = {
      open: () => connect($, session, signal),
      show: (dialog) => show($, session, dialog),
      summarize: (prompt) => $.model.fork({ prompt }).then((reply) => (reply.isAnswered ? reply.text : otherwise(prompt))),
    };
    const answer = await talk.converse(steps, first);
    client.typed.push(...answer.typed);
    return answer;
  } finally {
    client.talking -= 1;
  }
}

// For the questions that are asked while no compaction runs.
export async function converseAside($, question) {
  const session = await current($);
  const rows = await $.session.messages({ id: session.id });
  const answer = await converse($, session, { ...question, conversation: Array.isArray(rows) ? rowsOf(rows) : [] });
  say($, answer.text);
  return answer;
}

// Words that no compaction will carry join the running turn, or else wait in the prompt box.
export async function passOnTyped($) {
  const text = client.typed.splice(0).join("\n");
  if (text && client.inTurn) void $.prompt.submit({ text, asUser: true, wait: false });
  else if (text) await $.prompt.fill({ text, mode: "append" });
}

export function askOnce($, session, question) {
  return talk.askOnce(() => connect($, session), question);
}

// Takes the process that stands by, or starts one.
async function connect($, session, signal) {
  const waiting = standby;
  standby = undefined;
  const kept = await waiting;
  const token = (kept && (await ready($, kept, session))) ?? (await open($)); // the kept one may have ended since
  signal?.addEventListener("abort", () => hangUp($, token));
  return { ask: (question) => ask($, token, session, question), close: () => hangUp($, token) };
}

async function open($) {
  return (await $.process.open({ argv: [...COMMAND, "--lines"] })).token;
}

// Near the trigger a process stands by with the session read, so that the question comes at once.
export function standBy($, session, wanted) {
  if (wanted) {
    standby ??= open($).then((token) => ready($, token, session), () => undefined);
  } else if (standby) {
    void standby.then((token) => token && hangUp($, token));
    standby = undefined;
  }
}

function ready($, token, session) {
  return ask($, token, session, { event: "prepare" }).then(() => token, () => hangUp($, token));
}

async function ask($, token, session, question) {
  const { value: mode = "" } = await $.state.get({ plugin: "engine", key: "mode" });
  const attended = client.interactive || (await $.session.surfaces()).length > 0;
  const sent = { version: 2, session: session.transcript, mode, attended, can_ask: attended, ...question };
  const patience = talk.patienceFor(sent);
  const limit = patience ? $.clock.after(patience, () => hangUp($, token)) : undefined;
  await $.process.send({ token, text: `${JSON.stringify(sent)}\n` });
  const answer = JSON.parse(await readLine($, token).finally(() => limit?.cancel()));
  if (answer.status !== null) {
    client.showsNotice = Boolean(answer.notice);
    $.ui.status(answer.status || undefined);
  }
  return answer;
}

async function readLine($, token) {
  const got = { stdout: "", stderr: "" };
  while (!got.stdout.endsWith("\n")) {
    const piece = await $.process.read({ token });
    if (piece.exit) throw new Error(got.stderr.trim().split("\n").at(-1) || "no answer");
    got[piece.stream] += piece.text;
  }
  return got.stdout;
}

async function hangUp($, token) {
  await $.process.close({ token }).catch(() => {});
}

export function say($, text) {
  if (text) $.ui.log(text);
}

export function complain($, error, consequence) {
  $.ui.log(`failed (${error.message}). ${consequence} See \`ctxvet gate status\`.`);
}
