import { make, press, sentence, swatch } from "./dom.js";
import { store } from "./store.js";

/** A row of buttons, of which at most one is chosen. */
export class TissuePicker {
  /** @type {string | null} */
  chosen = null;

  /** @param {HTMLElement} row @param {() => void} onChange */
  constructor(row, onChange = () => {}) {
    this.row = row;
    this.onChange = onChange;
  }

  /** @param {LegendEntry[]} legend @param {(name: string) => string} suffix */
  offer(legend, suffix = () => "") {
    const tissues = legend.filter(({ label }) => label !== 0 && label !== 255);
    if (!tissues.some(({ name }) => name === this.chosen)) this.chosen = null;
    const buttons = tissues.map(({ name, colours }) => {
      const button = make("button", "", swatch(colours[store.palette]), sentence(name) + suffix(name));
      press(button, name === this.chosen);
      button.addEventListener("click", () => {
        this.chosen = name;
        for (const other of buttons) press(other, other === button);
        this.onChange();
      });
      return button;
    });
    this.row.replaceChildren(...buttons);
  }
}
