// The size of each request of one invoke, with its hand-overs marked.

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

function roundStep(range, count) {
  const rough = Math.max(range / count, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  return [1, 2, 5, 10].find((factor) => factor * power >= rough) * power;
}

function drawChart(svg, legend, invoke, onPick) {
  const steps = invoke.steps.filter((step) => step.purpose === "step");
  svg.replaceChildren();
  svg.parentElement.hidden = steps.length < 2;
  if (steps.length < 2) return;

  const { width, height } = svg.getBoundingClientRect();
  const [left, right, top, bottom] = [44, width - 14, 10, height - 20];
  const used = (step) => step.context_tokens ?? 0;
  const peak = steps.reduce((most, step) => Math.max(most, used(step)), 1);
  // A window far above the run would flatten the line.
  const showsWindow = invoke.window <= 4 * peak;
  const ceiling = Math.max(peak, showsWindow ? invoke.window : 0);
  const x = (number) => +(left + ((right - left) * number) / (steps.length - 1)).toFixed(1);
  const y = (count) => +(bottom - ((bottom - top) * count) / ceiling).toFixed(1);

  for (let count = 0; count <= ceiling; count += roundStep(ceiling, 4)) {
    svg.append(shape("path", { class: "grid", d: `M${left} ${y(count)}H${right}` }));
    svg.append(shape("text", { x: left - 8, y: y(count) + 4, "text-anchor": "end" }, compact.format(count)));
  }
  for (let number = 0; number < steps.length; number += roundStep(steps.length, width / 90)) {
    const label = number ? grouped.format(number) : "step 0";
    svg.append(shape("text", { x: x(number), y: height - 4, "text-anchor": "middle" }, label));
  }
  const line = steps.map((step) => `${x(step.number)} ${y(used(step))}`).join("L");
  svg.append(shape("path", { class: "area", d: `M${left} ${bottom}L${line}L${right} ${bottom}Z` }));

  const marks = [];
  let stepsBefore = 0;
  for (const step of invoke.steps) {
    if (step.purpose === "step") stepsBefore++;
    if (step.kind === "hand_over" && stepsBefore < steps.length) marks.push(x(stepsBefore));
  }
  // Where they crowd, full lines would hide the curve.
  const reach = marks.length > width / 30 ? top + 6 : bottom;
  const marksPath = [...new Set(marks)].map((at) => `M${at} ${top - 6}V${reach}`).join("");
  if (marks.length) svg.append(shape("path", { class: "hand-overs", d: marksPath }));
  if (showsWindow) svg.append(shape("path", { class: "window", d: `M${left} ${y(invoke.window)}H${right}` }));
  svg.append(shape("path", { class: "line", d: `M${line}` }));

  const key = () =>
    legend.replaceChildren(
      element("span", "", `peak ${compact.format(peak)}`),
      invoke.window ? element("span", showsWindow && "key window", `window ${compact.format(invoke.window)}`) : "",
      marks.length ? element("span", "key hand-overs", "hand-over") : "",
    );
  const dot = svg.appendChild(shape("circle", { r: 0 }));
  const stepAt = (event) => {
    const share = (event.clientX - svg.getBoundingClientRect().left - left) / (right - left);
    return steps[Math.round(Math.min(Math.max(share, 0), 1) * (steps.length - 1))];
  };
  svg.onpointermove = (event) => {
    const step = stepAt(event);
    for (const [name, value] of Object.entries({ cx: x(step.number), cy: y(used(step)), r: 4 })) {
      dot.setAttribute(name, value);
    }
    const about = step.prompt_tokens ? "" : "about ";
    legend.replaceChildren(joined(stepName(step), about + plural(used(step), "token")));
  };
  svg.onpointerleave = () => {
    dot.setAttribute("r", 0);
    key();
  };
  svg.onclick = (event) => onPick(stepAt(event));
  key();
}
