// Puts into each request what OpenCode has no place for: an approved context, or an addition to its own summary.
//
// OpenCode stores an approved context as a summary with the messages as text, which any model can be sent, also
// without this plugin. The exact messages are in its metadata, and take the place of that text here.
import { Schema } from "effect";

const ADDITIONS = "ctxvetAdditions";
const BRIDGE = "Noted.";
const MEDIA = /^(image\/(png|jpeg|gif|webp)|application\/pdf)$/;
const TEXT = /^(text\/plain|application\/x-directory)$/;

const drafting = new Set(); // the sessions whose model is being asked for a checkpoint

export async function restore(ctx, event) {
  const [first] = event.messages;
  if (!first) return;
  const decode = Schema.decodeUnknownSync(first.constructor);
  const approved = first.metadata?.ctxvet;
  if (approved?.messages) putApproved(approved, event, decode);
  else await addToSummary(ctx, event, decode);
  alternate(event, decode);
}

function putApproved(approved, event, decode) {
  const provider = isSame(approved.model, event.model) ? approved.provider : undefined;
  const messages = approved.messages.flatMap((stored) => asSent(stored, event.model, provider));
  event.messages.splice(0, 1, ...messages.filter((message) => message.content.length).map((message) => decode(message)));
}

// Some chat templates refuse two prompts in a row, calls aside. So a reply stands between one of ours and its neighbour.
function alternate({ sessionID, messages }, decode) {
  const isOurs = (message) => message.metadata?.ctxvet?.alternates || (drafting.has(sessionID) && message === messages.at(-1));
  const speaks = ({ role, content }) => role === "user" || (role === "assistant" && !content.some((part) => part.type === "tool-call"));
  let before;
  for (const message of messages.filter(speaks)) {
    const isClash = before?.role === "user" && message.role === "user" && (isOurs(before) || isOurs(message));
    if (isClash) messages.splice(messages.indexOf(message), 0, decode(said("assistant", [BRIDGE])));
    before = message;
  }
}

export async function draft(ctx, sessionID, prompt) {
  drafting.add(sessionID);
  try {
    return (await ctx.session.generate({ sessionID, prompt })).text;
  } finally {
    drafting.delete(sessionID);
  }
}

// The key under which the provider's own fields travel.
export function providerOf(messages) {
  return messages.flatMap((message) => message.content).flatMap((part) => Object.keys(part.providerMetadata ?? {}))[0];
}

// `created` is the time of the summary that the text follows. As a message, it would start a turn of its own.
export async function keepAddition(ctx, sessionID, created, text) {
  const { metadata } = await ctx.session.get({ sessionID });
  const additions = { ...metadata?.[ADDITIONS], [created]: text };
  await ctx.session.update({ sessionID, metadata: { ...metadata, [ADDITIONS]: additions } });
}

async function addToSummary(ctx, { sessionID, messages }, decode) {
  const additions = (await ctx.session.get({ sessionID })).metadata?.[ADDITIONS];
  if (!additions) return;
  const [summary] = await ctx.session.context({ sessionID });
  const text = summary?.type === "compaction" && additions[summary.time.created];
  if (!text) return;
  // It joins the summary's own message, since some providers refuse two in a row from the user.
  if (summary.native?.messages) messages.splice(summary.native.messages.length, 0, decode(said("user", [text])));
  else messages[0] = decode({ ...messages[0], content: [...messages[0].content, { type: "text", text }] });
}

const isSame = (one, other) => one?.providerID === other.providerID && one.id === other.id;

const said = (role, texts) => ({ role, content: texts.filter(Boolean).map((text) => ({ type: "text", text })) });

function asSent(stored, model, provider) {
  if (stored.type === "assistant") return reply(stored, isSame(stored.model, model) && !stored.error && provider);
  if (stored.type === "compaction") return summary(stored, model);
  const texts = [...(stored.skills ?? []), stored].map((one) => one.text);
  const message = said(stored.type === "system" ? "system" : "user", texts);
  message.content.push(...(stored.files ?? []).flatMap(attachment));
  return [stored.metadata?.ctxvet ? { ...message, metadata: stored.metadata } : message];
}

// What a provider encrypted can be read only by the model that it was made for.
function summary(stored, model) {
  const native = stored.native?.messages;
  if (!native) return [said("user", [stored.summary, stored.metadata?.recent])];
  return isSame(stored.model, model) ? native : native.filter((message) => message.role === "user");
}

function attachment({ mime, data, name, source }) {
  const media = { source: { type: "base64", data, mediaType: mime } };
  if (MEDIA.test(mime)) return [{ type: "media", media, filename: name }];
  if (!TEXT.test(mime)) return [];
  const heading = `Attached file: ${name || source?.uri || "inline attachment"}`;
  return [{ type: "text", text: `\n\n${heading}\n\n${Buffer.from(data, "base64")}` }];
}

// Item ids and signatures go only to the model that gave them, which is when `provider` is set.
function reply(stored, provider) {
  const content = [];
  const results = [];
  for (const part of stored.content) {
    const own = provider && part.native ? { providerMetadata: { [provider]: part.native } } : {};
    if (part.type !== "tool") {
      if (part.text || own.providerMetadata) content.push({ type: part.type, text: part.text, ...own });
      continue;
    }
    const call = { id: part.id, name: part.name, providerExecuted: part.executed, ...own };
    content.push({ ...call, type: "tool-call", input: part.state.input });
    (part.executed ? content : results).push({ ...call, type: "tool-result", result: resultOf(part.state) });
  }
  return [{ role: "assistant", content }, ...results.map((result) => ({ role: "tool", content: [result] }))];
}

function resultOf({ status, error, content = [] }) {
  if (status === "error") return { type: "error", value: { error, content } };
  const isText = content.length === 1 && content[0].type === "text";
  return isText ? { type: "text", value: content[0].text } : { type: "content", value: content };
}
