// Each key presses a button that is on the page, so that keys and touch cannot differ.

import { byId } from "./dom.js";
import { store, update } from "./store.js";
import { nextLayer, nextMode } from "./view.js";
import { moveCursor, tap } from "./viewport.js";

/** @type {Record<string, string>} */
const BUTTONS = {
  h: "hide",
  z: "freeze",
  s: "snapshot",
  r: "record",
  f: "full-screen",
  "+": "zoom-in",
  "=": "zoom-in",
  "-": "zoom-out",
  0: "zoom-reset",
};
/** @type {Record<string, string>} */
const TABS = { t: "teach", i: "inspect", v: "view" };
/** @type {Record<string, [number, number]>} */
const ARROWS = { arrowup: [-1, 0], arrowdown: [1, 0], arrowleft: [0, -1], arrowright: [0, 1] };

addEventListener("keydown", (event) => {
  const [key, target] = [event.key.toLowerCase(), /** @type {HTMLElement} */ (event.target)];
  const typing = target.closest("input:not([type=range]), select, dialog");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (key in ARROWS && !target.matches("input")) {
    const step = event.shiftKey ? 10 : 1;
    byId("stage").focus();
    moveCursor(step * ARROWS[key][0], step * ARROWS[key][1]);
  } else if (event.repeat) return;
  else if (key === "enter" && target.id === "stage" && store.cursor) tap(store.cursor);
  else if (key in BUTTONS) byId(BUTTONS[key]).click();
  else if (key in TABS) {
    update({ tab: TABS[key] });
    byId("stage").focus(); // Or a slider that was just hidden would take the next arrow key.
  } else if (key === "m") nextMode();
  else if (key === "c") nextLayer();
  else if (key === "u" && store.tab === "teach") byId("undo").click();
  else if (/^[1-9]$/.test(key) && store.tab === "teach")
    byId("teach-tissues").querySelectorAll("button")[Number(key) - 1]?.click();
  else return;
  event.preventDefault();
});
