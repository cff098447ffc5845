// ctxvet's gate in OpenCode's terminal: it says which sessions a person can see, and shows their dialogs and offers.
import { every, fresh } from "./mailbox.js";
import { get, put, remove } from "./node.js";
import { showOffers } from "./offer.js";

const POLL_MS = 200;
const REPORT_MS = 2000;

function setup(ctx) {
  const reported = new Map(); // when, for each session that has been on screen
  const announced = new Set();
  const showOfferOf = showOffers(ctx);
  let shown; // the dialog that is open
  let answered;

  function report(session) {
    if (Date.now() - reported.get(session) < REPORT_MS) return;
    put(session, "viewer", { pid: process.pid, auto: process.argv.includes("--auto") });
    reported.set(session, Date.now());
  }

  function showNotice(session) {
    const notice = get(session, "notice");
    if (!notice) return;
    remove(session, "notice");
    if (notice.brief) ctx.ui.toast.show({ title: "ctxvet", message: notice.text, duration: 10_000 });
    else void ctx.ui.dialog.alert({ title: "ctxvet", message: notice.text });
  }

  function announce(sessionID, isCurrent) {
    const { id, notification: message } = dialogOf(sessionID) ?? {};
    if (!message || announced.has(id)) return;
    announced.add(id);
    ctx.attention.notify({ title: "ctxvet", message, notification: { when: "blurred" } });
    if (!isCurrent) ctx.ui.toast.show({ title: "ctxvet", message, sessionID, variant: "warning", duration: 30_000 });
  }

  async function showDialog(session, dialog) {
    const mine = (shown = { session, id: dialog.id });
    const reply = await choose(ctx, dialog, () => shown === mine);
    if (shown !== mine) return;
    put(session, "reply", { id: dialog.id, ...reply });
    [answered, shown] = [dialog.id, undefined];
  }

  function poll() {
    const route = ctx.ui.router.current();
    const current = route.type === "session" ? route.sessionID : undefined;
    showOfferOf(current);
    for (const session of new Set([current, ...reported.keys()].filter(Boolean))) {
      report(session);
      announce(session, session === current);
    }
    if (shown && get(shown.session, "dialog")?.id !== shown.id) {
      shown = undefined;
      ctx.ui.dialog.clear();
    }
    if (!current || shown) return;
    const dialog = dialogOf(current);
    return dialog && dialog.id !== answered ? showDialog(current, dialog) : showNotice(current);
  }

  const stopPolling = every(POLL_MS, poll);
  return () => {
    stopPolling();
    for (const session of reported.keys()) remove(session, "viewer");
  };
}

function dialogOf(session) {
  return fresh(session, "presence") && get(session, "dialog");
}

// A draft adds two choices: to read it, and to ask for another.
async function choose(ctx, dialog, isOpen) {
  const options = dialog.choices.map(({ key, label, detail }) => ({ value: key, title: label, details: detail ? [detail] : [] }));
  if (dialog.document) options.push({ value: "read", title: "Read the draft" }, { value: "typed", title: "Redraft with a focus" });
  options.at(-1).details = [...(options.at(-1).details ?? []), "", ...dialog.lines];
  while (isOpen()) {
    const choice = (await select(ctx, dialog.title, options)) ?? "later";
    if (choice === "read") await select(ctx, "The draft", pagesOf(dialog.document));
    else if (choice !== "typed") return { choice };
    else {
      const text = await ctx.ui.dialog.prompt({ title: "What must the checkpoint keep?" });
      if (text) return { choice, text };
    }
  }
}

function select(ctx, title, options) {
  const chosen = ctx.ui.dialog.select({ title, options });
  ctx.ui.dialog.set({ size: "xlarge" });
  return chosen;
}

// The list is the one dialog that scrolls.
function pagesOf(text) {
  const width = Math.min(process.stdout.columns ?? 80, 110) - 14;
  const lines = text.split("\n").flatMap((line) => line.match(new RegExp(`.{1,${width}}(?:\\s|$)|.{${width}}`, "gu")) ?? []);
  return lines.map((title, value) => ({ title, value }));
}

export default { id: "ctxvet", setup };
