// The page: the tree or the hits on the left, one invoke on the right. The address says which, so Back works.

const part = (id) => document.getElementById(id);
const side = new RowList(part("tree"));
const cards = new CardList(part("steps"), card);
const folded = new Set();
const CHILDREN_SHOWN = 6;
let selected, selectedStep, pattern;

function go(invoke, step) {
  location.hash = step ? `${invoke.number}.${step.index}` : `${invoke.number}`;
}

function follow() {
  const [number, index] = location.hash.slice(1).split(".").map(Number);
  selected = invokes[number] ?? roots[0];
  selectedStep = selected.steps[index];
  for (let above = selected.parent; above; above = above.parent) folded.delete(above);
  showInvoke();
  showSide();
  const row = side.items.findIndex(isSelected);
  if (row >= 0) side.reveal(row);
}

function isSelected(item) {
  return item === selected || (item.step !== undefined && item.step === selectedStep);
}

function openRow(item) {
  item.step ? go(item.step.invoke, item.step) : go(item);
}

function visibleInvokes() {
  const rows = [];
  const waiting = [...roots].reverse();
  while (waiting.length) {
    const invoke = waiting.pop();
    rows.push(invoke);
    if (!folded.has(invoke)) for (const child of [...invoke.children].reverse()) waiting.push(child);
  }
  return rows;
}

function showSide() {
  const hits = pattern && search(pattern);
  part("tree").parentElement.dataset.heading = hits ? `Found in ${plural(hits.length, "step")}` : "Call tree";
  hits ? side.show(hits, hitRow) : side.show(visibleInvokes(), treeRow);
}

function fold(invoke, isFolded) {
  isFolded ? folded.add(invoke) : folded.delete(invoke);
  showSide();
}

function row(item, ...children) {
  const made = element("div", "row", ...children);
  made.setAttribute("role", "treeitem");
  made.setAttribute("aria-selected", isSelected(item));
  made.onclick = () => openRow(item);
  return made;
}

function treeRow(invoke) {
  const { total, own, children } = invoke;
  const twist = element("span", "twist", children.length > 0 && (folded.has(invoke) ? "▸" : "▾"));
  const facts = joined(
    invoke.status !== "returned" && invoke.status,
    plural(own.steps, "step"),
    total.invokes > 1 && `${grouped.format(total.invokes - 1)} below`,
    tokens(total.tokens),
  );
  const label = element("div", "label", element("div", "", invoke.title), element("small", "", facts));
  const made = row(invoke, twist, element("span", `dot ${invoke.status}`), label);
  made.append(element("span", "cost", dollars(total.cost)));
  made.style.paddingLeft = `${4 + 16 * Math.min(invoke.depth, 10)}px`;
  made.title = invoke.title;
  made.setAttribute("aria-level", invoke.depth + 1);
  if (children.length) {
    made.setAttribute("aria-expanded", !folded.has(invoke));
    twist.onclick = (event) => {
      event.stopPropagation();
      fold(invoke, !folded.has(invoke));
    };
  }
  return made;
}

function hitRow(hit) {
  const start = Math.max(hit.text.search(pattern) - 16, 0);
  const passage = element("div", "passage", start > 0 && "…", marked(hit.text.slice(start, start + 160), pattern));
  const place = element("small", "", joined(stepName(hit.step), hit.step.invoke.title));
  return row(hit, element("div", "label", passage, place));
}

function showInvoke() {
  const { own, total, parent, steps } = selected;
  const withChildren = total.invokes > 1 && joined(tokens(total.tokens), dollars(total.cost));
  const facts = joined(
    selected.model,
    plural(own.steps, "step"),
    own.handOvers && plural(own.handOvers, "hand-over"),
    duration(steps[0].time, steps.at(-1).time),
    tokens(own.tokens),
    dollars(own.cost),
    withChildren && `with its subtree ${withChildren}`,
  );
  const caller = parent?.steps[selected.parent_step - 1];
  part("title").textContent = selected.title;
  part("facts").replaceChildren(
    element("span", `badge ${selected.status}`, selected.status),
    element("span", "", facts),
    caller ? button("link", () => go(parent, caller), `↑ ${stepName(caller)} of its caller`) : "",
  );
  showChart();
  cards.show(steps);
  if (selectedStep) cards.reveal(selectedStep.index);
}

function showChart() {
  drawChart(part("chart"), part("legend"), selected, (step) => go(selected, step));
}

function block(className, text) {
  return text?.trim() && element("pre", className, marked(text.trimEnd(), pattern));
}

function disclosure(summary, text) {
  const made = element("details", "", element("summary", "", summary), block("text", text));
  made.open = Boolean(pattern) && text.search(pattern) >= 0;
  return made;
}

function card(step) {
  if (step.kind === "prompt") return element("article", "prompt", disclosure(stepName(step), step.text));
  const outcome = step.kind === "end" ? step.invoke.status : step.outcome;
  const notes = [
    step.outcome === "failed" && "error",
    step.purpose === "step" && !step.outcome && "unfinished",
    ...["replayed", "truncated", "redacted"].filter((flag) => step[flag]),
  ];
  const tools = Object.entries(step.tools ?? {}).map(([name, count]) => (count > 1 ? `${name} ×${count}` : name));
  const facts = joined(tools.join(", "), tokens(tokensOf(step)), dollars(step.cost_usd));
  const head = element("h3", "", stepName(step));
  head.append(...notes.filter(Boolean).map((note) => element("span", `badge ${note}`, note)));
  head.append(element("small", "", facts));
  head.title = step.time;
  return element(
    "article",
    `${step.kind} ${outcome ?? ""}`,
    head,
    step.code ? step.text && disclosure("Whole reply", step.text) : block("text", step.text),
    block("code", step.code),
    step.children.length > 0 && childLinks(step.children, CHILDREN_SHOWN),
    block("output", step.output),
  );
}

function childLinks(children, limit) {
  const link = (child) =>
    button("child", () => go(child), element("span", `dot ${child.status}`), element("span", "", child.title));
  const box = element("div", "children", ...children.slice(0, limit).map(link));
  const showMore = () => box.replaceWith(childLinks(children, limit + 200));
  if (children.length > limit) box.append(button("link", showMore, `${grouped.format(children.length - limit)} more`));
  return box;
}

function move(by) {
  const at = side.items.findIndex(isSelected);
  const next = side.items[at < 0 ? 0 : at + by];
  if (next) openRow(next);
}

function onSearch() {
  const query = part("search").value;
  pattern = query.trim() ? patternFor(query) : undefined;
  part("tree").scrollTop = 0;
  follow();
}

function onKey(event) {
  const isSearching = event.target === part("search");
  const isInTree = event.target === part("tree");
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/" && !isSearching) part("search").focus();
  else if (event.key === "Enter" && isSearching) move(event.shiftKey ? -1 : 1);
  else if (event.key === "ArrowDown" && (isInTree || isSearching)) move(1);
  else if (event.key === "ArrowUp" && (isInTree || isSearching)) move(-1);
  else if (event.key === "ArrowLeft" && isInTree) fold(selected, true);
  else if (event.key === "ArrowRight" && isInTree) fold(selected, false);
  else return;
  event.preventDefault();
}

buildTree();
document.title = part("name").textContent = recording.name;
part("totals").textContent = joined(
  plural(whole.invokes, "invoke"),
  plural(whole.steps, "step"),
  whole.handOvers && plural(whole.handOvers, "hand-over"),
  tokens(whole.tokens),
  dollars(whole.cost),
);
if (roots.length) {
  follow();
  addEventListener("hashchange", follow);
  addEventListener("keydown", onKey);
  addEventListener("resize", showChart);
  part("search").addEventListener("input", onSearch);
} else {
  part("title").textContent = "The recording holds no invoke yet.";
  part("chart").parentElement.hidden = true;
}
