// What a grid knows about each cell: its fields, label and hover text. templates.py does the same for figures.

const PLACEHOLDER = /\{\{|\}\}|\{([^{}]+)\}/g;
const MAX_DETAILS = 8;

function shortNumber(value) {
  const size = Math.abs(value);
  if (size === 0 || (size >= 100 && size < 1e5)) return String(Math.round(value));
  if (size >= 0.01 && size < 100) return String(Number(value.toPrecision(size >= 1 ? 3 : 2)));
  return value.toExponential(1).replace(".0e", "e").replace("+", "");
}

// The fewest digits that still tell this float32 from its neighbours.
function exactFloat32(value) {
  let digits = 1;
  while (digits < 9 && Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  return String(Number(value.toPrecision(digits)));
}

function fieldText({ values, missing, names }, at, short) {
  if (at < 0 || missing?.[at]) return null;
  const value = values[at];
  if (names) return names[value];
  if (!(values instanceof Float32Array || values instanceof Float64Array)) return String(value);
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "inf");
  if (short) return shortNumber(value);
  return values instanceof Float32Array ? exactFloat32(value) : String(value);
}

// The lines of a template, without those for which `lookUp` has no value.
function fillIn(template, lookUp) {
  return template.split("\n").flatMap((line) => {
    let complete = true;
    const text = line.replace(PLACEHOLDER, (match, name) => {
      const value = name ? lookUp(name) : match[0];
      complete &&= value !== null;
      return value;
    });
    return complete ? [text] : [];
  });
}

function unravel(flat, shape) {
  const index = [];
  for (const extent of [...shape].reverse()) {
    index.unshift(flat % extent);
    flat = Math.floor(flat / extent);
  }
  return index;
}

const indexOf = (grid, cell) => unravel(cell, grid.shape).map((at, axis) => at + (grid.origin[axis] ?? 0));

// Where a cell is in the grid's arrays, or -1 if a very large grid has not sent that part.
export function slot(grid, row, col) {
  const [top, left, rows, cols] = grid.window;
  const inside = row >= top && row < top + rows && col >= left && col < left + cols;
  return inside ? (row - top) * cols + col - left : -1;
}

export const flatCell = (grid, row, col) => row * grid.plane[1] + col;

export function cellText(grid, template, row, col, short) {
  const cell = flatCell(grid, row, col);
  return fillIn(template, (name) => {
    if (Object.hasOwn(grid.fields, name)) return fieldText(grid.fields[name], slot(grid, row, col), short);
    return name === "index" ? `[${indexOf(grid, cell).join("][")}]` : { row, col, cell }[name];
  });
}

// The first position in a sorted array whose value is at least `value`.
export function lowerBound(sorted, value) {
  let low = 0;
  for (let high = sorted.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function hoverText(grid, row, col) {
  const lines = cellText(grid, grid.hover, row, col, false);
  if (grid.details) {
    const { cells, fields, template, otherwise } = grid.details;
    const [first, end] = [0, 1].map((step) => lowerBound(cells, flatCell(grid, row, col) + step));
    for (let at = first; at < Math.min(end, first + MAX_DETAILS); at++) {
      lines.push(...fillIn(template, (name) => fieldText(fields[name], at, false)));
    }
    if (end === first && otherwise) lines.push(otherwise);
    if (end - first > MAX_DETAILS) lines.push(`… and ${end - first - MAX_DETAILS} more`);
  }
  const mark = grid.symbols[grid.marks?.cells[slot(grid, row, col)] - 1];
  if (mark && !lines.some((line) => line.includes(mark.name))) lines.push(mark.name);
  return lines.join("\n");
}

export function keyAt(grid, row, col) {
  if (grid.key === null) return -1;
  if (grid.key === "cell") return flatCell(grid, row, col);
  const field = grid.fields[grid.key];
  const at = slot(grid, row, col);
  return at < 0 || field.missing?.[at] ? -1 : Number(field.values[at]);
}

// Up to `limit` cells, as [row, col], that have a key.
export function cellsWithKey(grid, key, limit) {
  if (grid.key === null || key < 0) return [];
  if (grid.key === "cell") return key < grid.size ? [unravel(key, grid.plane)] : [];
  const [top, left, rows, cols] = grid.window;
  const values = grid.fields[grid.key].values;
  const found = [];
  for (let at = 0; at < rows * cols && found.length < limit; at++) {
    if (Number(values[at]) !== key) continue;
    const cell = [top + Math.floor(at / cols), left + (at % cols)];
    if (keyAt(grid, ...cell) === key) found.push(cell);
  }
  return found;
}

export function rowName(grid, row) {
  if (grid.row_names.length) return grid.row_names[row];
  const first = row * grid.plane[1];
  return grid.shape.length < 2 || !grid.size ? String((grid.origin[0] ?? 0) + first) : indexOf(grid, first).slice(0, -1).join(",");
}

export const columnName = (grid, col) => grid.column_names[col] ?? String(col + (grid.origin.slice(1).at(-1) ?? 0));
