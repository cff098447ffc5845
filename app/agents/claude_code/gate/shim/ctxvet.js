// Asks ctxvet, and keeps the status line that comes with its answer.
import { COMMAND } from "./where.js";

const ANSWER_MS = 120_000;

export const client = { interactive: false, showsNotice: false };

export async function current($) {
  return { id: await $.session.id(), transcript: (await $.session.info()).transcriptPath };
}

// One process answers all the questions of `talk`, and gets ready for the next while the person reads.
export async function withCtxvet($, talk) {
  const { token } = await $.process.open({ argv: [...COMMAND, "--lines"] });
  try {
    return await talk(token);
  } finally {
    void hangUp($, token);
  }
}

export function askOnce($, session, question) {
  return withCtxvet($, (token) => ask($, token, session, question));
}

export async function ask($, token, session, question) {
  const { value: mode = "" } = await $.state.get({ plugin: "engine", key: "mode" });
  const attended = client.interactive || (await $.session.surfaces()).length > 0;
  const sent = { version: 2, session: session.transcript, mode, attended, can_ask: attended, ...question };
  const doesTheWaiting = !sent.can_ask && sent.event === "compact";
  const limit = doesTheWaiting ? undefined : $.clock.after(ANSWER_MS, () => hangUp($, token));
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

export async function hangUp($, token) {
  await $.process.close({ token }).catch(() => {});
}

export function say($, text) {
  if (text) $.ui.log(text);
}

export function complain($, error, consequence) {
  $.ui.log(`failed (${error.message}). ${consequence} See \`ctxvet gate status\`.`);
}
