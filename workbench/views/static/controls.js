// Sliders, choices and buttons. Each is updated in place, so that a rebuild does not interrupt a drag.
import { element, focusable } from "./dom.js";

const PLAY_STEP_MS = 700;

class SliderControl {
  constructor(picture) {
    this.picture = picture;
    this.input = Object.assign(element("input", ""), { type: "range", min: 0, oninput: () => this.moved() });
    this.readout = element("output", "readout");
    this.label = element("span", "label");
    this.play = Object.assign(element("button", "play", "▶"), { title: "Play", onclick: () => this.toggle() });
    this.node = element("div", "control", this.label, this.play, this.input, this.readout);
  }

  update({ name, label, options, value, play }, settled) {
    Object.assign(this, { name, options });
    this.label.textContent = this.input.ariaLabel = label;
    this.play.hidden = !play;
    this.input.max = options.length - 1;
    this.readout.style.minWidth = `${Math.max(3, String(this.option(options.length - 1)).length)}ch`;
    if (!settled) return; // the user has moved on since this value was sent
    this.input.value = options.findIndex?.((each) => String(each) === String(value)) ?? (value - options.start) / options.step;
    this.readout.textContent = value;
  }

  // The options are a list, or a range's start, step and length.
  option(at) {
    return Array.isArray(this.options) ? this.options[at] : this.options.start + at * this.options.step;
  }

  moved() {
    const value = this.option(Number(this.input.value));
    this.readout.textContent = value;
    this.picture.change({ [this.name]: value });
  }

  toggle() {
    const step = () => {
      if (this.picture.channel.busy && this.node.isConnected) return;
      this.input.value = (Number(this.input.value) + 1) % this.options.length;
      if (this.node.isConnected) this.moved();
      if (!this.node.isConnected || this.input.value === this.input.max) this.toggle();
    };
    this.timer = this.timer ? clearInterval(this.timer) : setInterval(step, PLAY_STEP_MS);
    this.play.textContent = this.timer ? "■" : "▶";
    if (this.timer) step();
  }
}

class ChoiceControl {
  constructor(picture) {
    this.picture = picture;
    this.node = element("div", "control");
  }

  update({ name, label, options, value, choose = (option) => this.picture.change({ [name]: option }) }) {
    const button = (option) => {
      const node = focusable(element("button", "", option), `${name} ${option}`);
      return Object.assign(node, { ariaPressed: option === value, onclick: () => choose(option) });
    };
    this.node.replaceChildren(element("span", "label", label), element("span", "options", ...options.map(button)));
  }
}

class ButtonControl {
  constructor(picture) {
    this.node = Object.assign(element("button", "action"), { onclick: () => picture.press(this.node.textContent) });
  }

  update({ label }) {
    this.node.textContent = label;
  }
}

const CONTROL_KINDS = { Slider: SliderControl, Choice: ChoiceControl, Button: ButtonControl };

export class Controls {
  constructor(picture) {
    Object.assign(this, { picture, node: element("div", "controls"), byName: new Map() });
  }

  update(descriptions, settled) {
    const old = this.byName;
    this.byName = new Map();
    for (const description of descriptions) {
      const name = `${description.kind} ${description.name ?? description.label}`;
      const control = old.get(name) ?? new CONTROL_KINDS[description.kind](this.picture);
      control.update(description, settled || !old.has(name));
      control.node.dataset.name = description.name ?? description.label;
      this.byName.set(name, control);
    }
    for (const [name, control] of old) if (!this.byName.has(name)) control.node.remove();
    [...this.byName.values()].forEach(({ node }, at) => {
      if (this.node.children[at] !== node) this.node.insertBefore(node, this.node.children[at] ?? null);
    });
  }
}
