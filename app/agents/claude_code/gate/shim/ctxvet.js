// Asks ctxvet, and keeps the status line that comes with its answer.
import * as talk from "./talk.js";
import { COMMAND } from "./where.js";

let standby;

export const client = { interactive: false, showsNotice: false };

export async function current($) {
  return { id: await $.session.id(), transcript: (await $.session.info()).transcriptPath };
}

// Takes the process that stands by, or starts one.
export async function connect($, session, signal) {
  const token = (await takeStandby($, session)) ?? (await open($));
  signal?.addEventListener("abort", () => hangUp($, token));
  return { ask: (question) => ask($, token, session, question), close: () => hangUp($, token) };
}

export function askOnce($, session, question) {
  return talk.askOnce(() => connect($, session), question);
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

async function takeStandby($, session) {
  const waiting = standby;
  standby = undefined;
  const token = await waiting;
  return token && ready($, token, session); // it may have ended since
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
