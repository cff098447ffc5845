// What every shim says to ctxvet, and when. It uses nothing of a client's, nor of Node's.

// Follows ctxvet's steps until nothing is left to show or to summarise. One process answers all the questions.
// `open` resolves to `{ask, close}`, `show` to the fields of the next question, and `summarize` to the model's reply.
export async function converse({ open, show, summarize }, first) {
  const ctxvet = await open();
  const typed = [];
  try {
    let answer = await ctxvet.ask(first);
    while (answer.action === "ask" || answer.action === "summarize") {
      const reply = answer.dialog ? await show(answer.dialog) : { event: "summary", text: await summarize(answer.text) };
      if (reply.choice === "typed") typed.push(reply.text);
      answer = await ctxvet.ask({ ...first, ...reply });
    }
    return { ...answer, typed };
  } finally {
    await ctxvet.close();
  }
}

export const askOnce = (open, question) => converse({ open }, question);

// Where a shim cannot ask, ctxvet does the waiting, for as long as that takes.
export const patienceFor = (question) => (question.can_ask === false && question.event === "compact" ? undefined : 120_000);

// Keeps the sizes below which ctxvet has nothing to say, so that most steps start no process.
export class Pace {
  lines;
  last = 0;

  isDue(event, tokens, quiet = false) {
    const idleSeconds = (Date.now() - this.last) / 1000;
    this.last = Date.now();
    if (!this.lines || tokens === undefined) return true;
    if (idleSeconds > this.lines.warm_seconds) return tokens >= this.lines.cold;
    return tokens >= (quiet || event !== "step" ? this.lines.quiet : this.lines.step);
  }

  heed(answer) {
    this.lines = answer.lines;
    return answer;
  }

  forget() {
    this.lines = undefined;
  }
}
