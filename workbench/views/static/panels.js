// The parts of a picture that are plain elements: source code, charts, notes and legends.
import { clickable, element, inkOn, styled } from "./dom.js";
import { drawSymbol, makeCanvas } from "./painter.js";

function panel(kind, { title, width, footer, reveal }, body) {
  const parts = [element("div", "heading", title), body, footer && element("div", "footer", footer)];
  return styled(element("div", `panel ${kind} ${reveal ? "revealed" : ""}`, ...parts), { width: `${width}px` });
}

export function codePanel(code, picture) {
  const rows = code.lines.map(({ number, text, gutter, hover, tone, selected, sets, detail }) => {
    const indent = text.length - text.trimStart().length + 2; // a long line wraps under its own indentation
    const source = styled(element("span", "source", text), { paddingLeft: `${indent}ch`, textIndent: `-${indent}ch` });
    const parts = [element("span", "gutter", gutter), element("span", "number", String(number)), source];
    if (detail) parts.push(element("span", "filled", detail));
    const row = element("div", `line ${tone} ${selected ? "selected" : ""}`, ...parts);
    row.dataset.line = number;
    picture.tooltip.attach(row, hover);
    return sets ? clickable(row, `line ${number}`, () => picture.change(sets)) : row;
  });
  return panel("code", code, rows.length && element("div", "listing scroller", ...rows));
}

export function tablePanel(table, picture) {
  const { columns, headers, faded, selected } = table;
  const heading = columns.map(({ name, hover }) => picture.tooltip.attach(element("th", "", name), hover));
  const rows = columns[0].texts.map((_, row) => {
    const cells = columns.map(({ texts, lit }, at) => element(at < headers ? "th" : "td", lit.includes(row) ? "lit" : "", texts[row]));
    return element("tr", `${faded.includes(row) ? "faded" : ""} ${row === selected ? "selected" : ""}`, ...cells);
  });
  const body = element("table", "", element("thead", "", element("tr", "", ...heading)), element("tbody", "", ...rows));
  return panel("values", table, element("div", "scroller", body));
}

export function barsPanel(chart, picture) {
  const longest = Math.max(...chart.bars.map((bar) => bar.value + bar.spread), chart.reference?.[1] ?? 0) || 1;
  const share = (value) => `${(100 * value) / longest}%`;
  const row = (label, text, ...parts) =>
    element("div", "bar-row", element("span", "", label), element("div", "track", ...parts), element("span", "bar-text", text));
  const rows = chart.bars.map(({ label, value, spread, text, hover, strong }) => {
    const low = Math.max(0, value - spread);
    const bar = row(
      label,
      text,
      chart.reference && styled(element("span", "reference"), { left: share(chart.reference[1]) }),
      styled(element("span", strong ? "bar strong" : "bar"), { width: share(value) }),
      styled(element("span", "whisker"), { left: share(low), width: share(value + spread - low) }),
    );
    return picture.tooltip.attach(bar, hover || `${label}: ${text || value}`);
  });
  if (chart.reference) {
    const [name, at] = [chart.reference[0], share(chart.reference[1])]; // the name spans its line, inside the track
    rows.unshift(row("", "", styled(element("span", "axes", name), { left: at, translate: `-${at}` })));
  }
  const isWordy = chart.bars.some(({ label, text }) => label.length + text.length > 36);
  return panel(isWordy ? "bars wordy" : "bars", chart, element("div", "chart", ...rows, row("", "", element("span", "axes", chart.axis))));
}

export function plotPanel(plot, picture) {
  const placed = (classes, { x, y }, text) => styled(element("span", classes, text), { left: `${100 * x}%`, bottom: `${100 * y}%` });
  const svg = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
    return node;
  };
  const lines = svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
  lines.append(...plot.lines.map((line) => svg("polyline", { points: line.map(({ x, y }) => `${x},${1 - y}`).join(" ") })));
  const named = (spot, classes) => placed(`spot ${classes} ${spot.x > 0.5 ? "leftward" : ""}`, spot, spot.text);
  const parts = [
    ...plot.x_ticks.map((tick) => placed("axes x-tick", tick, tick.text)),
    ...plot.y_ticks.map((tick) => placed("axes y-tick", tick, tick.text)),
    ...plot.lines.flat().map((spot) => named(spot, "axes")),
    ...plot.dots.flatMap((dot) => [named(dot, ""), picture.tooltip.attach(placed("dot", dot), dot.hover)]),
  ];
  const frame = styled(element("div", "plot-frame", lines, ...parts), { height: `${plot.height}px` });
  return panel("plot", plot, element("div", "", element("div", "axes", plot.y_label), frame, element("div", "axes x-label", plot.x_label)));
}

export function noteElement({ text, tone, sets }, picture) {
  const note = element("div", `note ${tone} ${text.includes("\n") ? "fixed" : ""}`, text);
  return sets ? clickable(note, text, () => picture.change(sets)) : note;
}

const chip = (classes, { colour }, text) => styled(element("span", classes, text), { background: colour });

const LEGEND_STYLES = {
  named: ({ swatches }) => swatches.map((swatch) => element("span", "named", chip("chip", swatch), swatch.text)),
  numbered: ({ swatches }) =>
    swatches.map((swatch) => styled(chip("numbered", swatch, swatch.text), { color: inkOn(swatch.colour) })),
  ramp: ({ swatches, ends }) => {
    const colour = `linear-gradient(to right, ${swatches.map((swatch) => swatch.colour)})`;
    return [ends[0], chip("ramp", { colour }), ends[1]];
  },
};

export function legendElement(legend) {
  const title = legend.title && element("span", "legend-title", legend.title);
  if (LEGEND_STYLES[legend.style]) return element("div", "legend", title, ...LEGEND_STYLES[legend.style](legend));
  if (legend.style === "line") {
    return element("div", "legend", styled(element("span", "rule"), { height: `${legend.weight}px` }), title);
  }
  const symbol = makeCanvas("symbol", 16, 16);
  drawSymbol(symbol.getContext("2d"), legend.style, legend.swatches[0].colour, 8, 8, 8);
  return element("div", "legend", symbol, title);
}
