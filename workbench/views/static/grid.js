// A grid panel: its frames, and what the pointer and the keyboard do to them.
import { cellsWithKey, flatCell, hoverText, keyAt, slot } from "./cells.js";
import { element, focusable, onKeys, styled } from "./dom.js";
import { Painter } from "./painter.js";

const MAX_HIGHLIGHTS = 4096;
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

export class GridPanel {
  constructor(grid, picture) {
    Object.assign(this, { grid, picture, lit: [], shapeName: grid.plane.join("x") });
    this.detail = new Painter(grid, grid.detail, false);
    this.overview = grid.overview && new Painter(grid, grid.overview, true);
    this.painters = [this.overview, this.detail].filter(Boolean);
    [this.detail.row, this.detail.col] = grid.corner;

    const axes = [grid.y_label && `↓ ${grid.y_label}`, grid.x_label && `→ ${grid.x_label}`, grid.caption].filter(Boolean);
    const frames = element("div", grid.stacked ? "frames stacked" : "frames", ...this.painters.map((p) => p.node));
    const heading = [element("div", "heading", grid.title), element("div", "axes", axes.join("   "))];
    this.node = styled(element("div", "panel grid", ...heading, frames), { width: `${grid.width + 6}px` });
    this.node.dataset.title = grid.title;
    this.detail.canvas.setAttribute("role", "img");
    this.detail.canvas.setAttribute("aria-label", grid.title);
    this.detail.node.classList.toggle("wb-clickable", grid.click !== null);

    for (const painter of this.painters) {
      painter.node.onpointermove = (event) => this.point(painter, event);
      painter.node.onpointerleave = () => picture.hover(null);
    }
    this.detail.node.onclick = (event) => this.click(event);
    if (this.overview) this.enableZoom();
  }

  enableZoom() {
    const { node } = this.overview;
    focusable(node, this.grid.title);
    node.onpointerdown = (event) => {
      node.setPointerCapture(event.pointerId);
      this.picture.zoomTo(this, ...this.overview.cellAt(event));
    };
    const move = ([down, right]) => () => {
      const [[row, col], { rows, cols }] = [this.centre, this.grid.detail];
      this.picture.zoomTo(this, row + down * Math.ceil(rows / 2), col + right * Math.ceil(cols / 2));
    };
    onKeys(node, Object.fromEntries(Object.entries(ARROWS).map(([key, step]) => [key, move(step)])));
  }

  get centre() {
    return [this.detail.row + (this.grid.detail.rows >> 1), this.detail.col + (this.grid.detail.cols >> 1)];
  }

  // Whether the browser has all the cells that the zoom shows.
  get loaded() {
    const { row, col, frame } = this.detail;
    return slot(this.grid, row, col) >= 0 && slot(this.grid, row + frame.rows - 1, col + frame.cols - 1) >= 0;
  }

  centreOn(row, col) {
    this.moved = true;
    const { rows, cols } = this.grid.detail;
    this.detail.row = clamp(row - (rows >> 1), 0, this.grid.plane[0] - rows);
    this.detail.col = clamp(col - (cols >> 1), 0, this.grid.plane[1] - cols);
  }

  // After a rebuild, leave the zoom where the user had put it, unless the picture has a new focus.
  continueFrom(old) {
    if (old?.moved && old.shapeName === this.shapeName && old.grid.focus === this.grid.focus) this.centreOn(...old.centre);
  }

  cellUnder(painter, event) {
    const cell = painter.cellAt(event);
    return painter.shows(...cell) && flatCell(this.grid, ...cell) < this.grid.size ? cell : null;
  }

  point(painter, event) {
    if (painter.node.hasPointerCapture(event.pointerId)) this.picture.zoomTo(this, ...painter.cellAt(event));
    const cell = this.cellUnder(painter, event);
    this.picture.hover(cell && { panel: this, cell, key: keyAt(this.grid, ...cell) });
    if (cell) this.picture.tooltip.show(event, hoverText(this.grid, ...cell));
  }

  click(event) {
    const cell = this.cellUnder(this.detail, event);
    if (!cell || this.grid.click === null) return;
    this.picture.change({ [this.grid.click]: [this.grid.title, flatCell(this.grid, ...cell)] });
  }

  // Light the hovered cell and those linked to it, and bring one of them into the zoom.
  follow(hovered) {
    this.lit = hovered ? cellsWithKey(this.grid, hovered.key, MAX_HIGHLIGHTS) : [];
    if (hovered?.panel === this) {
      if (!this.lit.some((cell) => String(cell) === String(hovered.cell))) this.lit.push(hovered.cell);
    } else if (this.lit.length && !this.lit.some((cell) => this.detail.shows(...cell))) {
      if (!hovered.panel.overview || hovered.panel.detail.shows(...hovered.cell)) this.reveal(this.lit[0]);
    }
    this.node.dataset.lit = this.lit.length;
    this.highlight();
  }

  reveal(cell) {
    this.centreOn(...cell);
    this.draw([this.detail]);
  }

  draw(painters = this.painters) {
    for (const painter of painters) painter.draw(this.picture.fill, this.picture.theme);
    this.highlight();
  }

  highlight() {
    const zoom = this.overview && [this.detail.row, this.detail.col, this.grid.detail.rows, this.grid.detail.cols];
    for (const painter of this.painters) painter.highlight(this.lit, zoom);
  }
}
