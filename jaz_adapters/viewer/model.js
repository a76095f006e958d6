"use strict";
// The recording as a tree with totals, and the ways to write its numbers.

const recording = JSON.parse(document.getElementById("data").textContent);
const invokes = recording.invokes;
const roots = [];
const whole = emptyTotals();

function emptyTotals() {
  return { invokes: 0, steps: 0, handOvers: 0, tokens: 0, cost: null };
}

function addTotals(sum, part) {
  for (const key of ["invokes", "steps", "handOvers", "tokens"]) sum[key] += part[key];
  if (part.cost !== null) sum.cost = (sum.cost ?? 0) + part.cost;
}

function tokensOf(step) {
  return (step.prompt_tokens ?? 0) + (step.completion_tokens ?? 0);
}

function buildTree() {
  const byId = new Map(invokes.map((invoke) => [invoke.id, invoke]));
  invokes.forEach((invoke, number) => {
    const own = (invoke.own = { ...emptyTotals(), invokes: 1 });
    Object.assign(invoke, { number, children: [], parent: byId.get(invoke.parent), total: emptyTotals() });
    invoke.status = invoke.end?.status ?? "unfinished";
    invoke.depth = invoke.parent ? invoke.parent.depth + 1 : 0;
    (invoke.parent?.children ?? roots).push(invoke);
    if (invoke.end) invoke.steps.push({ kind: "end", text: invoke.end.text, time: invoke.end.timestamp });
    invoke.steps.forEach((step, index) => {
      Object.assign(step, { invoke, index, children: [] });
      if (step.kind === "hand_over") step.number = ++own.handOvers;
      if (step.purpose === "step") step.number = own.steps++;
      own.tokens += tokensOf(step);
      if ("cost_usd" in step) own.cost = (own.cost ?? 0) + step.cost_usd;
    });
  });
  // A parent comes before its children, so going backwards finishes each subtree first.
  for (const invoke of [...invokes].reverse()) {
    addTotals(invoke.total, invoke.own);
    addTotals(invoke.parent?.total ?? whole, invoke.total);
    const callNumber = (child) => child.path.at(-1)?.[1] ?? 0;
    invoke.children.sort((a, b) => a.parent_step - b.parent_step || callNumber(a) - callNumber(b));
    for (const child of invoke.children) invoke.steps[child.parent_step - 1]?.children.push(child);
  }
}

const grouped = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

function plural(count, noun) {
  return `${grouped.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function dollars(cost) {
  if (cost === null || cost === undefined) return "";
  return cost > 0 && cost < 0.0001 ? "<$0.0001" : `$${cost.toFixed(cost < 1 ? 4 : 2)}`;
}

function tokens(count) {
  return count ? `${compact.format(count)} tokens` : "";
}

function duration(from, to) {
  const seconds = (Date.parse(to) - Date.parse(from)) / 1000;
  if (!(seconds >= 0)) return "";
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function joined(...parts) {
  return parts.filter(Boolean).join(" · ");
}

function stepName(step) {
  if (step.kind === "reply") return step.purpose === "step" ? `Step ${step.number}` : `Model call: ${step.purpose}`;
  if (step.kind === "hand_over") return `Hand-over ${step.number}, by the ${step.by}`;
  if (step.kind === "end") return { raised: "Raised", paused: "Paused", returned: "Returned" }[step.invoke.status];
  return step.kind === "prompt" ? "System prompt" : "Inputs";
}

function patternFor(query) {
  return new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
}

function search(pattern) {
  const hits = [];
  for (const invoke of invokes) {
    for (const step of invoke.steps) {
      const text = [step.code, step.output, step.text].find((part) => part && part.search(pattern) >= 0);
      if (text) hits.push({ step, text });
    }
  }
  return hits;
}
