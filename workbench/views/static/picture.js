// The widget: lay out a scene, and keep its panels in step.
import { flatCell } from "./cells.js";
import { Controls } from "./controls.js";
import { element, hasModifier, keepingFocus, readTheme, scrollToCurrent, styled, Tooltip } from "./dom.js";
import { GridPanel } from "./grid.js";
import { barsPanel, codePanel, legendElement, noteElement, plotPanel, tablePanel } from "./panels.js";
import { Channel, unpack } from "./wire.js";

const WAITING = "Waiting for the kernel. If it has been restarted, run this cell again.";
const OWN_KEYS = /^(Arrow.*|Home|End|Enter| )$/;
const [NARROWEST, WIDEST, WIDTH_STEP, PADDING] = [240, 920, 20, 14];
const TEXT_PANELS = { Code: codePanel, Bars: barsPanel, Table: tablePanel, Plot: plotPanel };
const ZOOM_HELP = "Click or drag in an overview to move its zoom.";

class LivePicture {
  constructor(model, host) {
    Object.assign(this, { grids: [], tooltip: new Tooltip(), controls: new Controls(this), centres: {}, changes: {} });
    Object.assign(this, { width: WIDEST, presses: [] });
    for (const part of ["title", "notes", "status", "body", "legends", "help"]) this[part] = element("div", part);
    const parts = [this.title, this.notes, this.controls.node, this.body, this.legends, this.status, this.help];
    this.root = Object.assign(element("div", "picture", ...parts), { tabIndex: -1 });
    host.append(styled(element("div", "host", this.root), { color: "var(--jp-content-font-color1, inherit)" }));

    this.root.addEventListener("keydown", (event) => this.keyDown(event));

    this.channel = new Channel(model, {
      onScene: (scene, request) => keepingFocus(this.root, () => this.show(scene, request)),
      onError: (message) => this.fail(message),
      onSlow: () => this.report(WAITING, "plain"),
    });
    // The theme can be read only once the picture is in the page, and changes with the page's attributes and styles.
    const refresh = () => this.refreshTheme();
    this.observers = [new ResizeObserver(() => this.resized()), new MutationObserver(refresh)];
    this.observers[0].observe(this.root);
    for (const node of [document.body, document.documentElement]) this.observers[1].observe(node, { attributes: true });
    this.root.addEventListener("transitionend", refresh);
    this.start(model.get("packed"), model.get("poster"));
  }

  // JupyterLab would take these keys for moving between cells.
  keyDown(event) {
    if (!OWN_KEYS.test(event.key) || hasModifier(event)) return;
    const button = !event.target.matches("input") && this.scene?.controls.find(({ key }) => key === event.key);
    if (button || event.target !== this.root) event.stopPropagation();
    if (!button) return;
    event.preventDefault();
    if (!(event.repeat && this.channel.busy)) this.press(button.label);
  }

  async start(packed, poster) {
    if (packed?.byteLength) return this.show(await unpack(packed), {});
    this.needsScene = true;
    if (!poster?.byteLength) return;
    this.posterUrl = URL.createObjectURL(new Blob([poster], { type: "image/png" }));
    this.body.append(Object.assign(element("img", "poster"), { src: this.posterUrl }));
  }

  // Python lays the picture out for the width that there is. Until it has, panels wrap as they are.
  resized() {
    if (!this.root.clientWidth) return;
    this.refreshTheme();
    const room = Math.floor((this.root.clientWidth - PADDING) / WIDTH_STEP) * WIDTH_STEP;
    const width = Math.max(NARROWEST, Math.min(room, WIDEST));
    const table = this.body.querySelector(".wb-table");
    table?.classList.remove("wb-stacked");
    table?.classList.toggle("wb-stacked", table.scrollWidth > table.clientWidth);
    if (width === this.width && !this.needsScene) return;
    this.width = width;
    this.channel.ask({ width, centres: this.centres, ...(this.needsScene && { urgent: true }) });
    this.needsScene = false;
  }

  show(scene, request) {
    const old = new Map(this.grids.map((panel) => [panel.grid.title, panel]));
    const scrolled = [...this.body.querySelectorAll(".wb-scroller")].map((node) => [node.scrollLeft, node.scrollTop]);
    const isNew = this.scene?.title !== scene.title;
    const keepFill = this.scene?.fill === scene.fill && this.fill in scene.legends;
    Object.assign(this, { scene, grids: [], fill: keepFill ? this.fill : scene.fill, theme: readTheme(this.root) });
    if (!this.channel.busy) this.changes = {};

    this.title.textContent = scene.title;
    this.notes.replaceChildren(...scene.notes.map((note) => noteElement(note, this)));
    const side = scene.side.length && element("div", "side", ...scene.side.map((panel) => this.panel(panel)));
    this.body.replaceChildren(...[side, this.rows(scene)].filter(Boolean));
    this.body.querySelectorAll(".wb-scroller").forEach((node, at) => scrollToCurrent(node, ...(scrolled[at] ?? [0, 0])));
    const revealed = request.values ? this.grids.find((panel) => panel.grid.reveal) : null;
    for (const panel of this.grids) if (panel !== revealed) panel.continueFrom(old.get(panel.grid.title));
    this.help.textContent = `${scene.help} ${this.grids.some((panel) => panel.overview) ? ZOOM_HELP : ""}`.trim();
    this.report("", "plain");
    this.tooltip.hide();
    this.draw();
    const wanted = revealed?.detail.node ?? this.body.querySelector(".wb-revealed") ?? (isNew ? this.controls.node : null);
    if (request.values) wanted?.scrollIntoView({ block: "nearest", inline: "nearest" });
    for (const panel of this.grids) if (!panel.loaded) this.zoomTo(panel, ...panel.centre);
    this.root.dataset.width = scene.width;
    this.root.dataset.scenes = Number(this.root.dataset.scenes ?? 0) + 1;
    if (this.presses.length && !this.channel.busy) this.press(this.presses.shift());
  }

  rows({ rows, aligned }) {
    const nodes = rows.map((row) => element("div", "row", ...row.map((panel) => this.panel(panel))));
    const columns = Math.max(...rows.map((row) => row.length));
    const table = { gridTemplateColumns: `repeat(${columns}, max-content)` };
    return aligned ? styled(element("div", "table", ...nodes), table) : element("div", "rows", ...nodes);
  }

  panel(description) {
    if (description === null) return element("div", "");
    if (description.kind !== "Grid") return TEXT_PANELS[description.kind](description, this);
    this.grids.push(new GridPanel(description, this));
    return this.grids.at(-1).node;
  }

  draw() {
    const fills = Object.keys(this.scene.legends);
    const choose = (fill) => Object.assign(this, { fill }).draw();
    const switcher = { kind: "Choice", name: "fill", label: "colour by", options: fills, value: this.fill, choose };
    const controls = [...(fills.length > 1 ? [switcher] : []), ...this.scene.controls];
    keepingFocus(this.root, () => this.controls.update(controls, !this.channel.busy));
    this.legends.replaceChildren(...this.scene.legends[this.fill].map(legendElement));
    for (const panel of this.grids) panel.draw();
  }

  refreshTheme() {
    const theme = readTheme(this.root);
    if (!this.scene || JSON.stringify(theme) === JSON.stringify(this.theme)) return;
    this.theme = theme;
    this.draw();
  }

  hover(hovered) {
    if (!hovered) this.tooltip.hide();
    for (const panel of this.grids) panel.follow(hovered);
  }

  // Grids of one shape zoom together.
  zoomTo(source, row, col) {
    for (const panel of this.grids) if (panel.shapeName === source.shapeName) panel.reveal([row, col]);
    if (source.loaded) return;
    this.centres[source.shapeName] = flatCell(source.grid, ...source.centre);
    this.channel.ask({ width: this.width, centres: this.centres, urgent: true });
  }

  // What a button sets depends on the picture, so quick presses each wait for the picture before them.
  press(label) {
    if (this.channel.busy) {
      this.presses.push(label);
      return this.channel.hurry();
    }
    const button = this.scene.controls.find((control) => control.kind === "Button" && control.label === label);
    if (button) this.change(button.sets);
    else this.presses = [];
  }

  change(values) {
    Object.assign(this.changes, values);
    this.centres = {};
    this.channel.ask({ width: this.width, values: { ...this.scene.values, ...this.changes }, urgent: true });
  }

  fail(message) {
    if (this.channel.busy) return;
    Object.assign(this, { changes: {}, presses: [] });
    if (this.scene) this.draw(); // the controls go back to what is shown
    this.report(message, "bad");
  }

  report(text, tone) {
    this.status.replaceChildren(...(text ? [noteElement({ text, tone })] : []));
  }

  close() {
    this.tooltip.hide();
    this.channel.close();
    for (const observer of this.observers) observer.disconnect();
    if (this.posterUrl) URL.revokeObjectURL(this.posterUrl);
  }
}

export default {
  render({ model, el }) {
    const picture = new LivePicture(model, el);
    return () => picture.close();
  },
};
