// Reads from, and appends to, the session that pi runs.
import { convertToLlm } from "@earendil-works/pi-coding-agent";

const RESERVE_TOKENS = 16_384;
const CACHE_SECONDS = 300;
const APPENDERS = ["appendCustomEntry", "appendCustomMessageEntry", "appendContextEdit", "appendMessage"];
const NOTHING = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
const BRIDGE = {
  role: "assistant",
  content: [{ type: "text", text: "Noted." }],
  usage: { ...NOTHING, totalTokens: 0, cost: { ...NOTHING, total: 0 } },
  stopReason: "stop",
  timestamp: 0,
  details: { ctxvet: { version: 1 } },
};

// pi builds every request from its session manager. It documents these methods for its SDK, and for an extension
// only the same entries at the end of a turn, which is too late for a compaction and never comes while pi is idle.
export const canAppend = (pi, ctx) => pi.getSettings && APPENDERS.every((name) => ctx.sessionManager[name]);

// Appends all but a compaction, which it returns.
export function append(ctx, context) {
  const manager = ctx.sessionManager;
  const [approval, ...entries] = JSON.parse(context);
  const approvalId = manager.appendCustomEntry(approval.customType, approval.data);
  for (const entry of entries) {
    if (entry.type === "context_edit") manager.appendContextEdit(entry.targetId, entry.replacement);
    else if (entry.type === "message") manager.appendMessage(entry.message);
    else if (entry.type === "custom_message") {
      manager.appendCustomMessageEntry(entry.customType, entry.content, entry.display, entry.details);
    }
  }
  const compaction = entries.find((entry) => entry.type === "compaction");
  const firstKeptEntryId = compaction?.firstKeptEntryId ?? approvalId;
  return compaction && { ...compaction, firstKeptEntryId, tokensBefore: approval.data.before_tokens };
}

export function appendCompaction(ctx, { summary, firstKeptEntryId, tokensBefore, details }) {
  ctx.sessionManager.appendCompaction(summary, firstKeptEntryId, tokensBefore, details, true);
}

// A message of its own would make two in a row from the user, which some chat templates refuse.
export function addToSummary(ctx, { summary, firstKeptEntryId, tokensBefore, details, fromHook }, addition) {
  const texts = [summary, addition];
  const ctxvet = { version: 1, lengths: texts.map((text) => [...text].length) };
  ctx.sessionManager.appendCompaction(texts.join("\n\n"), firstKeptEntryId, tokensBefore, { ...details, ctxvet }, fromHook);
}

export const alternates = ({ model }) => /completions$/.test(model?.api) || /stral/i.test(model?.id);

// Where roles must alternate, a reply stands between a prompt and the user's message before or after it.
function withReply(ctx, text) {
  const prompt = { role: "user", content: [{ type: "text", text }], timestamp: Date.now() };
  if (!alternates(ctx)) return [prompt];
  const reply = { ...BRIDGE, api: ctx.model.api, provider: ctx.model.provider, model: ctx.model.id };
  return held(ctx).at(-1)?.stopReason === "stop" ? [prompt, reply] : [reply, prompt];
}

const held = (ctx) => convertToLlm(ctx.sessionManager.buildSessionProjection().messages);

export function appendPrompts(ctx, texts) {
  if (!texts.length) return;
  for (const message of withReply(ctx, texts.join("\n\n"))) ctx.sessionManager.appendMessage(message);
}

// pi may refresh the prompt cache while it is idle, so an old last call does not prove it cold.
export function isKeptWarm({ model, sessionManager }) {
  const refresh = sessionManager.getEntries().findLast((entry) => entry.kind === "cache_warm");
  return Date.now() - Date.parse(refresh?.timestamp) < (model?.promptCache?.short ?? CACHE_SECONDS) * 1000;
}

// A move in /tree shows in the file only with the next entry.
export function storeLeaf(pi, ctx) {
  const manager = ctx.sessionManager;
  if (manager.getLeafId() !== (manager.getEntries().at(-1)?.id ?? null)) pi.appendEntry("ctxvet.leaf");
}

export function limits(pi, { model }) {
  if (!(model?.contextWindow > 0)) return null;
  const { enabled = true, reserveTokens, modelOverrides } = pi.getSettings().compaction ?? {};
  const reserve = modelOverrides?.[`${model.provider}/${model.id}`]?.reserveTokens ?? reserveTokens ?? RESERVE_TOKENS;
  const window = model.contextWindow;
  return { window, model_window: window, trigger: enabled ? Math.max(window - reserve + 1, 1) : 0 };
}

// The session's own request with one more message, so that its cache serves it.
export async function summarize(pi, ctx, prompt, signal) {
  const { model, sessionManager, thinkingLevel } = ctx;
  const messages = [...held(ctx), ...withReply(ctx, prompt)];
  if (messages.at(-1).role === "assistant") messages.pop();
  const reasoning = thinkingLevel === "off" ? undefined : thinkingLevel;
  const options = { signal, reasoning, sessionId: sessionManager.getSessionId() };
  const reply = await ctx.modelRegistry.streamSimple(model, { messages }, options).result();
  signal.throwIfAborted();
  pi.appendUsage?.({ kind: "ctxvet_checkpoint", provider: model.provider, model: model.id, usage: reply.usage });
  const texts = reply.stopReason === "stop" ? reply.content.filter((block) => block.type === "text") : [];
  return texts.map((block) => block.text).join("\n");
}
