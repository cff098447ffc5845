// Asks ctxvet, and keeps the status line that comes with its answer.
import { COMMAND } from "./where.js";

const ANSWER_MS = 120_000;

export const client = { interactive: false, showsNotice: false };

export async function current($) {
  return { id: await $.session.id(), transcript: (await $.session.info()).transcriptPath };
}

export async function ask($, session, question) {
  const { value: mode = "" } = await $.state.get({ plugin: "engine", key: "mode" });
  const attended = client.interactive || (await $.session.surfaces()).length > 0;
  const sent = { version: 2, session: session.transcript, mode, attended, can_ask: attended, ...question };
  const input = JSON.stringify(sent);
  const mayWait = !sent.can_ask && sent.event === "compact";
  const done = mayWait ? await runForLong($, input) : await $.process.run(COMMAND, { stdin: input, timeoutMs: ANSWER_MS });
  if (!done.stdout) throw new Error(done.stderr.trim().split("\n").at(-1) || "no answer");
  const answer = JSON.parse(done.stdout);
  if (answer.status !== null) {
    client.showsNotice = Boolean(answer.notice);
    $.ui.status(answer.status || undefined);
  }
  return answer;
}

// `$.process.run` gives up after ten minutes.
async function runForLong($, input) {
  const done = { stdout: "", stderr: "" };
  for await (const { stream, text } of $.process.spawn({ argv: COMMAND, input })) done[stream] += text;
  return done;
}

export function say($, text) {
  if (text) $.ui.log(text);
}

export function complain($, error, consequence) {
  $.ui.log(`failed (${error.message}). ${consequence} See \`ctxvet gate status\`.`);
}
