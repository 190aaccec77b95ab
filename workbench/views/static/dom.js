// Elements, the theme and the tooltip. Strings only ever become text nodes, so no name or source line can be markup.

export function element(tag, classes, ...children) {
  const node = document.createElement(tag);
  node.className = classes.split(" ").filter(Boolean).map((name) => `wb-${name}`).join(" ");
  node.append(...children.filter(Boolean));
  return node;
}

export function styled(node, style) {
  Object.assign(node.style, style);
  return node;
}

export const hasModifier = (event) => event.shiftKey || event.ctrlKey || event.metaKey || event.altKey;

// Let an element take the focus. After a redraw, the element of the same name gets it back.
export function focusable(node, name) {
  node.tabIndex = 0;
  node.dataset.focus = name;
  return node;
}

export function keepingFocus(root, redraw) {
  const old = root.getRootNode().activeElement;
  const hadFocus = root.contains(old);
  redraw();
  if (!hadFocus) return;
  const heir = [...root.querySelectorAll("[data-focus]")].find((node) => node.dataset.focus === old.dataset.focus);
  (old.isConnected ? old : (heir ?? root)).focus({ preventScroll: true });
}

// Act on some keys, by name, and keep them from the notebook. It gets all the others, and these with a modifier.
export function onKeys(node, actions) {
  node.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(actions, event.key) || hasModifier(event)) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key]();
  });
}

// Make an element act as a button, for the keyboard too. Selecting its text is no click.
export function clickable(node, name, action) {
  node.classList.add("wb-clickable");
  node.setAttribute("role", "button");
  node.addEventListener("click", () => (getSelection().isCollapsed || !node.contains(getSelection().focusNode)) && action());
  onKeys(node, { Enter: action, " ": action });
  return focusable(node, name);
}

// Scroll a panel to where it was before a redraw, unless that hides its selected line or its first lit cell.
export function scrollToCurrent(scroller, left, top) {
  const [line, cell] = [".wb-line.wb-selected", ".wb-lit"].map((selector) => scroller.querySelector(selector));
  const pinned = scroller.querySelector("th")?.offsetWidth; // a table's first column stays in view
  const showing = (at, size, from, room) => (at < from || at + size > from + room ? at - room / 2 : from);
  scroller.scrollTop = line ? showing(line.offsetTop, line.offsetHeight, top, scroller.clientHeight) : top;
  scroller.scrollLeft = cell ? showing(cell.offsetLeft - pinned, cell.offsetWidth, left, scroller.clientWidth - pinned) : left;
}

export const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
const brightness = ([red, green, blue]) => 0.299 * red + 0.587 * green + 0.114 * blue;
export const inkOn = (hex) => (brightness(channels(hex)) > 135 ? "#111111" : "#ffffff");

// Every host sets a text colour that suits its theme, so that tells light from dark in Lab, VS Code and Colab alike.
export function readTheme(root) {
  const inherited = getComputedStyle(root.parentElement ?? root).color.match(/[\d.]+/g);
  root.classList.toggle("wb-dark", inherited !== null && brightness(inherited.map(Number)) > 135);
  const style = getComputedStyle(root);
  const colour = (name) => [name, style.getPropertyValue(`--wb-${name}`).trim() || "#888888"];
  return Object.fromEntries(["paper", "ink", "muted", "empty", "accent"].map(colour));
}

export class Tooltip {
  constructor() {
    this.node = element("div", "tooltip");
    this.node.setAttribute("role", "tooltip");
  }

  // It lives in the page's body, where no output area can clip it.
  show(event, text) {
    if (!text) return this.hide();
    this.node.textContent = text;
    document.body.append(this.node);
    const { offsetWidth: width, offsetHeight: height } = this.node;
    const left = Math.max(4, Math.min(event.clientX + 14, document.documentElement.clientWidth - width - 8));
    const top = event.clientY + 18 + height < innerHeight ? event.clientY + 18 : Math.max(4, event.clientY - height - 12);
    styled(this.node, { left: `${left}px`, top: `${top}px` });
  }

  hide() {
    this.node.remove();
  }

  attach(node, text) {
    node.onpointermove = (event) => this.show(event, text);
    node.onpointerleave = () => this.hide();
    return node;
  }
}
