// Shows a dialog of ctxvet's as the client's own question, with its countdown and its draft.
import { orderStamp } from "./mailbox.js";

const WATCH_MS = 50;
const DRAFT = "ctxvet-draft";
const LONGEST_QUESTION = 1900;
const LONGEST_DRAFT = 90_000;

let shown;

// Resolves to the fields of the next question to ctxvet.
export async function show($, session, dialog) {
  shown?.close("later");
  const question = [dialog.title, ...dialog.lines].join("\n").slice(0, LONGEST_QUESTION);
  const mine = { ...dialog, question, opened: await $.clock.now(), left: dialog.seconds };
  mine.closed = new Promise((resolve) => {
    mine.close = (choice) => resolve((mine.choice ??= choice));
  });
  shown = mine;
  const watch = $.clock.every(WATCH_MS, () => closeIfSettled($, session, mine));
  try {
    if (dialog.document) await placeDraft($, mine);
    if (dialog.notification) void $.ui.notify(dialog.notification, { title: "ctxvet" }).catch(() => {});
    const text = await $.ui.ask(question, { header: "ctxvet", options: dialog.choices.map((choice) => choice.label) });
    return { event: "choice", choice: dialog.choices.find((choice) => choice.label === text)?.key ?? "typed", text };
  } catch {
    const wasRefused = !mine.choice && !mine.drawn; // the waiting is then left to ctxvet
    return wasRefused ? { can_ask: false } : { event: "choice", choice: mine.choice ?? "later" };
  } finally {
    watch.cancel();
    if (shown === mine) shown = undefined;
    if (dialog.document) await $.ui.close({ id: DRAFT }).catch(() => {});
    $.ui.invalidate("ui.render");
  }
}

async function closeIfSettled($, session, dialog) {
  if (await orderStamp($, session)) dialog.close("order");
  if (dialog.seconds === null) return;
  const left = Math.ceil(dialog.seconds - ((await $.clock.now()) - dialog.opened) / 1000);
  if (left <= 0) dialog.close("timeout");
  else if (left !== dialog.left) $.ui.invalidate("ui.render");
  dialog.left = Math.max(left, 0);
}

// A pane that nobody asked for needs a wide terminal. In a narrow one the draft goes above the dialog.
async function placeDraft($, dialog) {
  if ((await $.ui.open({ id: DRAFT, title: "ctxvet checkpoint", columns: 100 })).isPlaced) return;
  await $.ui.close({ id: DRAFT });
  dialog.row = `${DRAFT}-${dialog.opened}`;
  await $.ui.place({ id: dialog.row });
}

export function drawDraft($, e, next) {
  const isOurs = shown?.document && (e.component === "Pane" ? e.requestId === DRAFT : e.props.id === shown.row);
  return isOurs ? h($.ui.resolve(e).Markdown, { text: shown.document.slice(0, LONGEST_DRAFT) }) : next(e);
}

export async function drawQuestion($, e, next) {
  const dialog = shown;
  const [asked] = e.props.questions;
  if (!dialog || asked?.question !== dialog.question) return next(e);
  dialog.drawn = true;
  const options = asked.options.map((option, index) => ({ ...option, description: dialog.choices[index].detail }));
  const drawn = await next({ ...e, props: { ...e.props, questions: [{ ...asked, options }] } });
  const clock = `${Math.floor(dialog.left / 60)}:${String(dialog.left % 60).padStart(2, "0")}`;
  const notes = [dialog.seconds !== null && `${clock} left to answer`, dialog.row && "PgUp shows the whole draft"].filter(Boolean);
  if (!notes.length) return drawn;
  const { Box, Text } = $.ui.resolve(e);
  return h(Box, { flexDirection: "column" }, h(Text, { color: "warning" }, `  ${notes.join(" · ")}`), drawn);
}

// Answering ahead of the person is the one way to close a question.
export function raceQuestion($, e, next) {
  const dialog = shown;
  if (!dialog || e.questions[0]?.question !== dialog.question) return next(e);
  const asked = next(e).then((outcome) => {
    if (!outcome.result?.afkTimeoutMs) return outcome;
    dialog.close("timeout"); // the client's own time-out, which is no answer of the person's
    return { deny: "timeout" };
  });
  return Promise.race([asked, dialog.closed.then((deny) => ({ deny }))]);
}

// A prompt that a fold kept ends in this tag, so that /rewind does not list it twice.
const UNLISTED = /\n<local-command-stdout><\/local-command-stdout>\s*$/;

// What ctxvet put into the context shows as one line, and whole in the ctrl+o view.
export function drawMessage($, e, next) {
  const mark = /^(?:<system-reminder>)?\[ctxvet ([a-z ]+)\]/.exec(e.props.text);
  const text = e.props.text.replace(UNLISTED, "");
  if (!mark || e.props.isExpanded) return next({ ...e, props: { ...e.props, text } });
  const { Box, Text } = $.ui.resolve(e);
  return ["kept", "fold"].includes(mark[1]) ? h(Box, {}) : h(Text, { dimColor: true }, `  ctxvet ${mark[1]} (ctrl+o to read)`);
}
