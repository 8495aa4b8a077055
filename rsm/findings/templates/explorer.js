"use strict";
const { factors, responses } = JSON.parse(document.getElementById("slices").textContent);
const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM, GAP] = [280, 190, 58, 262, 8, 150, 8];

function add(parent, tag, attributes = {}, text = "") {
  const isDrawn = tag === "svg" || parent instanceof SVGElement;
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

const shortened = (text, most) => (text.length > most ? text.slice(0, most - 1) + "…" : text);
const controls = document.getElementById("sliders");
const charts = document.getElementById("charts");
const sliders = factors.map((factor) => {
  const label = add(controls, "label");
  add(label, "span", {}, factor.name + ": ");
  const output = add(label, "output");
  const input = add(label, "input", { type: "range", min: 0, max: factor.stops.length - 1, value: factor.start });
  input.addEventListener("input", draw);
  return { input, output };
});
add(controls, "button", { type: "button" }, "Reset").addEventListener("click", () => {
  sliders.forEach(({ input }, index) => (input.value = factors[index].start));
  draw();
});

// A factor's slice within a layer, for the other sliders' present stops.
function sliceOf(layer, own) {
  let row = 0;
  factors.forEach((factor, index) => {
    if (index !== own) row = row * factor.stops.length + Number(sliders[index].input.value);
  });
  const length = factors[own].line.length;
  return layer.slice(row * length, (row + 1) * length);
}

// All panels of a response have one scale. It always holds the slices at the start, so that a move shows as one.
function scaleOf(response, slices) {
  const values = slices.flat(2).filter((value) => value !== null);
  response.startValues ??= values.concat(response.bounds.filter((bound) => bound > 0 || !response.isLog));
  const [forward, back] = response.isLog ? [Math.log, Math.exp] : [(value) => value, (value) => value];
  const places = values.concat(response.startValues).map(forward);
  const low = Math.min(...places);
  const extent = Math.max(...places) - low || 1;
  const digits = response.isLog ? 2 : Math.min(15, 3 + Math.max(0, Math.floor(Math.log10(Math.abs(low) / extent))));
  return {
    y: (value) => BOTTOM - GAP - ((forward(value) - low) / extent) * (BOTTOM - GAP - TOP),
    ticks: [0.06, 0.5, 0.94].map((share) => Number(back(low + share * extent).toPrecision(digits))),
  };
}

function drawPanel(parent, response, own, [mean, lower, upper], scale) {
  const factor = factors[own];
  const svg = add(parent, "svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${response.name} by ${factor.name}` });
  const inset = factor.isChoice ? 20 : 0;
  const x = (place) => LEFT + inset + place * (RIGHT - LEFT - 2 * inset);
  const xs = factor.line.map(x);
  const misses = sliceOf(factor.misses, own);
  xs.forEach((at, step) => {
    const from = step ? (xs[step - 1] + at) / 2 : LEFT;
    const to = step < xs.length - 1 ? (at + xs[step + 1]) / 2 : RIGHT;
    const cell = { x: from, y: TOP, width: to - from, height: BOTTOM - TOP };
    if (mean[step] === null) return add(svg, "rect", { ...cell, class: "beyond" });
    if (misses[step]) add(svg, "rect", { ...cell, class: "missed" });
    const [middle, low, high] = [mean, lower, upper].map((layer) => scale.y(layer[step]));
    if (factor.isChoice || (mean[step - 1] ?? mean[step + 1] ?? null) === null) {
      add(svg, "path", { d: `M${at},${low}V${high}`, class: "bar" });
      add(svg, "circle", { cx: at, cy: middle, r: 3, class: "dot" });
    } else if (step && mean[step - 1] !== null) {
      const [before, lowBefore, highBefore] = [mean, lower, upper].map((layer) => scale.y(layer[step - 1]));
      add(svg, "path", { d: `M${xs[step - 1]},${lowBefore}L${at},${low}V${high}L${xs[step - 1]},${highBefore}Z`, class: "band" });
      add(svg, "path", { d: `M${xs[step - 1]},${before}L${at},${middle}`, class: "mean" });
    }
  });
  for (const bound of response.bounds) add(svg, "path", { d: `M${LEFT},${scale.y(bound) || BOTTOM}H${RIGHT}`, class: "bound" });
  add(svg, "path", { d: `M${x(factor.stops[sliders[own].input.value])},${TOP}V${BOTTOM}`, class: "here" });
  add(svg, "path", { d: `M${LEFT},${TOP}V${BOTTOM}H${RIGHT}`, class: "axis" });
  for (const tick of scale.ticks) add(svg, "text", { x: LEFT - 4, y: scale.y(tick) + 4, "text-anchor": "end" }, tick);
  for (const step of new Set([0, xs.length >> 1, xs.length - 1])) {
    add(svg, "text", { x: xs[step], y: BOTTOM + 15, "text-anchor": "middle" }, shortened(factor.ticks[step], 12));
  }
  add(svg, "text", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 6, "text-anchor": "middle", class: "name" }, shortened(factor.name, 30));
}

function draw() {
  sliders.forEach(({ input, output }, index) => (output.textContent = factors[index].labels[input.value]));
  charts.replaceChildren();
  for (const response of responses) {
    add(charts, "h4", {}, response.name);
    const row = add(charts, "div");
    const slices = response.panels.map((panel, own) => panel.map((layer) => sliceOf(layer, own)));
    const scale = scaleOf(response, slices);
    slices.forEach((slice, own) => drawPanel(row, response, own, slice, scale));
  }
}

draw();
