// Draw one frame of a grid, the overview or the detail, on a canvas. grid_figures.py does the same for figures.
import { cellText, columnName, flatCell, lowerBound, rowName, slot } from "./cells.js";
import { channels, element, inkOn, styled } from "./dom.js";

const CHARACTER = 6.1, LINE = 11, TICKS_HEIGHT = 14, BORDER = 5;
const FADE = 0.18, SMALLEST_SYMBOL = 7, SMALLEST_OUTLINE = 9, FEW_MARKS = 48;
const font = (size) => `${size}px "DejaVu Sans Mono", Menlo, Consolas, monospace`;
const tickStep = (perCell, perTick) => 2 ** Math.max(0, Math.ceil(Math.log2(perTick / perCell)));

export function makeCanvas(classes, width, height) {
  const canvas = styled(element("canvas", classes), { width: `${width}px` });
  const density = Math.max(2, Math.ceil(devicePixelRatio));
  Object.assign(canvas, { width: width * density, height: height * density });
  canvas.getContext("2d").scale(density, density);
  return canvas;
}

// A mark, on a pale halo so that it shows on any colour.
export function drawSymbol(pen, symbol, colour, x, y, size) {
  const reach = size / 2;
  pen.beginPath();
  if (symbol === "dot" || symbol === "ring") pen.arc(x, y, symbol === "dot" ? reach * 0.6 : reach, 0, 2 * Math.PI);
  for (const slope of { cross: [1, -1], slash: [-1] }[symbol] ?? []) {
    pen.moveTo(x - reach, y - slope * reach);
    pen.lineTo(x + reach, y + slope * reach);
  }
  if (symbol !== "slash") Object.assign(pen, { strokeStyle: "#ffffffcc", lineWidth: 3.2 }).stroke();
  Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth: 1.6 }).stroke();
  if (symbol === "dot") pen.fill();
}

export class Painter {
  constructor(grid, frame, merged) {
    Object.assign(this, { grid, frame, merged, row: 0, col: 0 });
    this.cellWidth = frame.width / frame.cols;
    this.cellHeight = frame.height / frame.rows;
    this.size = [frame.margin + frame.width + BORDER, TICKS_HEIGHT + frame.height + BORDER];
    this.canvas = makeCanvas("cells", ...this.size);
    this.overlay = makeCanvas("overlay", ...this.size); // for highlights, so that hovering never redraws the cells
    this.pen = this.canvas.getContext("2d");
    this.node = element("div", merged ? "frame overview" : "frame detail", this.canvas, this.overlay);
    const area = [frame.margin, TICKS_HEIGHT, frame.width, frame.height];
    this.node.dataset.geometry = JSON.stringify({ size: this.size, area, rows: frame.rows, cols: frame.cols });
  }

  x(col) {
    return this.frame.margin + (col - this.col) * this.cellWidth;
  }

  y(row) {
    return TICKS_HEIGHT + (row - this.row) * this.cellHeight;
  }

  shows(row, col) {
    return row >= this.row && row < this.row + this.frame.rows && col >= this.col && col < this.col + this.frame.cols;
  }

  // The [row, col] under the pointer, which may be outside the frame.
  cellAt({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    const scale = this.size[0] / box.width;
    return [
      this.row + Math.floor(((clientY - box.top) * scale - TICKS_HEIGHT) / this.cellHeight),
      this.col + Math.floor(((clientX - box.left) * scale - this.frame.margin) / this.cellWidth),
    ];
  }

  draw(fill, theme) {
    this.theme = theme;
    this.colouring = this.grid.colourings[fill] ?? Object.values(this.grid.colourings)[0];
    this.node.dataset.corner = `${this.row},${this.col}`;
    this.pen.clearRect(0, 0, ...this.size);
    Object.assign(this.pen, { textAlign: "center", textBaseline: "middle" });
    this.drawCells();
    this.drawLines();
    this.drawBoxes();
    this.drawTicks();
    if (!this.merged && this.colouring.label) this.drawLabels();
  }

  // A layer's value at row i and column j of what is drawn: merged cells in an overview, else cells from the corner.
  value(layer, i, j) {
    if (this.merged) return layer.merged[i * layer.merged_shape[1] + j];
    return layer.cells[slot(this.grid, this.row + i, this.col + j)] ?? 0;
  }

  exists(i, j) {
    return this.merged || flatCell(this.grid, this.row + i, this.col + j) < this.grid.size;
  }

  drawCells() {
    const { grid, frame, pen, colouring } = this;
    const [rows, cols] = this.merged ? colouring.layer.merged_shape : [frame.rows, frame.cols];
    const [width, height] = [frame.width / cols, frame.height / rows];
    const tiny = Math.min(width, height) < SMALLEST_SYMBOL;
    const colours = [this.theme.empty, ...colouring.palette].map(channels);
    const faded = colours.map((colour) => colour.map((level, c) => FADE * level + (1 - FADE) * colours[0][c]));
    const image = new ImageData(cols, rows);
    const marked = grid.symbols.map(() => []);
    for (let i = 0; i < rows; i++) {
      for (let j = 0; j < cols; j++) {
        if (!this.exists(i, j)) continue;
        const mark = grid.marks ? this.value(grid.marks, i, j) : 0;
        let colour = (grid.lit && !this.value(grid.lit, i, j) ? faded : colours)[this.value(colouring.layer, i, j)];
        if (mark) marked[mark - 1].push([i, j]);
        if (mark && tiny) colour = channels(grid.symbols[mark - 1].colour);
        image.data.set([...colour, 255], 4 * (i * cols + j));
      }
    }
    const bitmap = Object.assign(document.createElement("canvas"), { width: cols, height: rows });
    bitmap.getContext("2d").putImageData(image, 0, 0);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(bitmap, frame.margin, TICKS_HEIGHT, frame.width, frame.height);

    const small = Math.max(4.5, Math.min(width, height) / 5);
    grid.symbols.forEach(({ symbol, colour }, number) => {
      if (tiny && marked[number].length > FEW_MARKS) return;
      for (const [i, j] of marked[number]) {
        const [x, y] = [frame.margin + j * width, TICKS_HEIGHT + i * height];
        if (this.label(i, j).join("").trim()) drawSymbol(pen, symbol, colour, x + width - small, y + small, small);
        else drawSymbol(pen, symbol, colour, x + width / 2, y + height / 2, Math.max(5, Math.min(width, height) / 2));
      }
    });
  }

  strokeLines(rows, cols, colour, weight) {
    const { pen, frame } = this;
    const within = (all, first, count) => all.slice(lowerBound(all, first + 1), lowerBound(all, first + count));
    pen.fillStyle = colour;
    for (const row of within(rows, this.row, frame.rows)) {
      pen.fillRect(frame.margin, this.y(row) - weight / 2, frame.width, weight);
    }
    for (const col of within(cols, this.col, frame.cols)) {
      pen.fillRect(this.x(col) - weight / 2, TICKS_HEIGHT, weight, frame.height);
    }
  }

  drawLines() {
    const run = (first, count) => Array.from({ length: count }, (_, i) => first + i);
    if (Math.min(this.cellWidth, this.cellHeight) >= 6) {
      this.strokeLines(run(this.row, this.frame.rows), run(this.col, this.frame.cols), `${this.theme.paper}80`, 1);
    }
    for (const { rows, cols, spacing, weight } of this.grid.rules) {
      const [across, down] = [spacing[0] * this.cellHeight >= 6, spacing[1] * this.cellWidth >= 6];
      this.strokeLines(across ? rows : [], down ? cols : [], this.theme.ink, weight * (this.merged ? 0.6 : 1));
    }
  }

  // The visible part of some cells as [x, y, width, height], or null.
  place(row, col, rows, cols, least = this.merged ? SMALLEST_OUTLINE : 0) {
    const [left, top] = [this.x(Math.max(col, this.col)), this.y(Math.max(row, this.row))];
    const right = this.x(Math.min(col + cols, this.col + this.frame.cols));
    const bottom = this.y(Math.min(row + rows, this.row + this.frame.rows));
    if (right <= left || bottom <= top) return null;
    const [width, height] = [Math.max(right - left, least), Math.max(bottom - top, least)];
    return [(left + right - width) / 2, (top + bottom - height) / 2, width, height];
  }

  // One with a halo goes round the cells of an overview: on their edge, it would cover several.
  outline(pen, places, colour, weight, halo) {
    const gap = halo && this.merged ? weight / 2 + 1 : 0;
    pen.beginPath();
    for (const [x, y, width, height] of places.filter(Boolean)) pen.rect(x - gap, y - gap, width + 2 * gap, height + 2 * gap);
    if (halo) Object.assign(pen, { strokeStyle: this.theme.paper, lineWidth: weight + 2 }).stroke();
    Object.assign(pen, { strokeStyle: colour, lineWidth: weight }).stroke();
  }

  write(text, x, y, colour, size = 10) {
    Object.assign(this.pen, { font: font(size), fillStyle: colour }).fillText(text, x, y + 0.5);
  }

  drawBoxes() {
    for (const { row, col, rows, cols, label, strong } of this.grid.boxes) {
      const place = this.place(row, col, rows, cols);
      if (!place || (!strong && Math.min(rows * this.cellHeight, cols * this.cellWidth) < 6)) continue;
      this.outline(this.pen, [place], strong ? this.theme.accent : this.theme.ink, strong ? 2.5 : 1, strong);
      const [x, y, width, height] = place;
      const most = Math.floor((width - 2) / CHARACTER);
      if (height < LINE || (label.length > most && most < 5)) continue;
      const code = this.colouring.layer.cells[slot(this.grid, Math.max(row, 0), Math.max(col, 0))];
      const text = label.length <= most ? label : `${label.slice(0, most - 1)}…`;
      const [behind, length] = [this.colouring.palette[code - 1] ?? this.theme.empty, text.length * CHARACTER];
      this.pen.fillStyle = behind; // hides the lines between cells
      this.pen.fillRect(x + (width - length) / 2, y + (height - LINE) / 2, length, LINE);
      this.write(text, x + width / 2, y + height / 2, inkOn(behind));
    }
  }

  drawTicks() {
    const { grid, frame, theme } = this;
    const names = grid.column_names.length ? grid.column_names : [columnName(grid, this.col + frame.cols - 1)];
    const widest = names.reduce((most, name) => Math.max(most, name.length), 0);
    let step = tickStep(this.cellWidth, widest * CHARACTER + (this.merged ? 14 : 6));
    for (let col = Math.ceil(this.col / step) * step; col < this.col + frame.cols; col += step) {
      this.write(columnName(grid, col), this.x(col + 0.5), TICKS_HEIGHT - 8, theme.muted);
    }
    step = tickStep(this.cellHeight, this.merged ? 2 * LINE : LINE + 2);
    for (let row = Math.ceil(this.row / step) * step; row < this.row + frame.rows; row += step) {
      const name = rowName(grid, row);
      this.write(name, frame.margin - 5 - (name.length * CHARACTER) / 2, this.y(row + 0.5), theme.muted);
    }
  }

  // The label of a cell, counted from the frame's corner, or nothing if it does not fit.
  label(i, j) {
    if (this.merged || !this.colouring.label || !this.exists(i, j) || this.cellHeight < LINE) return [];
    const lines = cellText(this.grid, this.colouring.label, this.row + i, this.col + j, true);
    const narrow = lines.every((line) => line.length * CHARACTER * 0.8 <= this.cellWidth);
    return narrow && lines.length * LINE <= this.cellHeight ? lines : [];
  }

  drawLabels() {
    const inks = [this.theme.muted, ...this.colouring.palette.map(inkOn)];
    const { rows, cols } = this.frame;
    const cells = Array.from({ length: rows * cols }, (_, at) => [Math.floor(at / cols), at % cols]);
    const labels = cells.map((cell) => this.label(...cell));
    const size = labels.flat().every((line) => line.length * CHARACTER + 2 <= this.cellWidth) ? 10 : 8;
    cells.forEach(([i, j], at) => {
      const lit = !this.grid.lit || this.value(this.grid.lit, i, j);
      const ink = inks[lit ? this.value(this.colouring.layer, i, j) : 0];
      labels[at].forEach((line, number, lines) => {
        const y = this.y(this.row + i + 0.5) + (number - (lines.length - 1) / 2) * LINE;
        this.write(line, this.x(this.col + j + 0.5), y, ink, size);
      });
    });
  }

  // Outline some cells, and the zoom if there is one, given as [row, col, rows, cols].
  highlight(cells, zoom) {
    const pen = this.overlay.getContext("2d");
    pen.clearRect(0, 0, ...this.size);
    if (zoom) this.outline(pen, [this.place(...zoom)], this.theme.accent, 2, this.merged);
    this.outline(pen, cells.map(([row, col]) => this.place(row, col, 1, 1, 4)), this.theme.ink, 2, true);
  }
}
