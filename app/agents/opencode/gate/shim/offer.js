// Shows ctxvet's offer above the prompt. It takes no key that could be typed.
import { createElement, insert, setProp } from "@opentui/solid";
import { createSignal } from "solid-js";
import { fresh } from "./mailbox.js";
import { get, put, remove } from "./node.js";

const NO_OFFER = "Nothing is on offer. /compact asks how to make room.";

// Returns a function that is to be called again and again with the session on screen.
export function showOffers(ctx) {
  const [offer, setOffer] = createSignal(undefined, { equals: (one, other) => one?.text === other?.text });
  let current;

  function press({ key }) {
    put(current, "press", { choice: key });
    remove(current, "offer");
    setOffer(undefined);
  }

  function answer(words = "") {
    const choice = offer()?.choices.find(({ label }, index) => [label, `${index + 1}`].includes(words.trim()));
    if (choice) return press(choice);
    const labels = offer()?.choices.map(({ label }) => label);
    const message = labels ? `Follow /ctxvet with one of: ${labels.join(", ")}.` : NO_OFFER;
    ctx.ui.toast.show({ title: "ctxvet", message });
  }

  function commands() {
    const slash = { name: "ctxvet", arguments: true };
    const command = { id: "ctxvet.answer", title: "Answer ctxvet's offer", palette: true, slash, run: answer };
    const keyOf = (choice, index) => ({ bind: `alt+${index + 1}`, title: choice.label, run: () => press(choice) });
    return { mode: "global", commands: [command, ...(offer()?.choices ?? []).map(keyOf)] };
  }

  function line() {
    if (!offer()) return undefined;
    const text = createElement("text");
    setProp(text, "fg", ctx.theme.text.muted);
    setProp(text, "flexShrink", 0);
    setProp(text, "marginLeft", 3);
    const keys = offer().choices.map(({ label }, index) => `[alt+${index + 1}] ${label}`);
    insert(text, `ctxvet: ${offer().text}\n${keys.join("  ")}  (or /ctxvet and the word)`);
    return text;
  }

  ctx.ui.slot({ append: "app", render: () => void ctx.keymap.layer(commands) });
  ctx.ui.slot({ append: "session.composer.top", render: () => line });
  return (session) => {
    current = session;
    setOffer(session && fresh(session, "presence") && get(session, "offer"));
  };
}
