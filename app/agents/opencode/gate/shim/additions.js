// What ctxvet adds after the client's own summary. As a message it would start a turn of its own,
// so it is kept in the session's metadata, and put into each request.
const KEY = "ctxvetAdditions";

// `created` is the time of the compaction that it follows.
export async function keepAddition(ctx, sessionID, created, text) {
  const { metadata } = await ctx.session.get({ sessionID });
  await ctx.session.update({ sessionID, metadata: { ...metadata, [KEY]: { ...metadata?.[KEY], [created]: text } } });
}

export async function insertAddition(ctx, { sessionID, messages }) {
  const additions = (await ctx.session.get({ sessionID })).metadata?.[KEY];
  if (!additions) return;
  const [first] = await ctx.session.context({ sessionID });
  const text = first?.type === "compaction" && additions[first.time.created];
  if (!text) return;
  const message = new messages[0].constructor({ role: "user", content: [{ type: "text", text }] });
  messages.splice(first.native?.messages?.length ?? 1, 0, message);
}
