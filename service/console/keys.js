// Each key presses a button that is on the page, so that keys and touch cannot differ.

import { attempt, byId, confirmed } from "./dom.js";
import { store, update } from "./store.js";
import { nextLayer, nextMode } from "./view.js";
import { moveCursor, panBy, tapCursor } from "./viewport.js";

const TYPING_MS = 1500;
const ALONE_MS = 300;

/** @param {string} id */
const click = (id) => () => byId(id).click();

/** @param {string} tab */
const open = (tab) => () => {
  update({ tab });
  byId("stage").focus(); // Or a slider that was just hidden would take the next arrow key.
};

/** They change only what this screen shows. @type {Record<string, () => unknown>} */
const VIEWING = {
  h: click("hide"),
  f: click("full-screen"),
  "+": click("zoom-in"),
  "=": click("zoom-in"),
  "-": click("zoom-out"),
  0: click("zoom-reset"),
  m: nextMode,
  c: nextLayer,
  t: open("teach"),
  i: open("inspect"),
  v: open("view"),
  pageup: () => panBy(0, 0.5),
  pagedown: () => panBy(0, -0.5),
  home: () => panBy(0.5, 0),
  end: () => panBy(-0.5, 0),
};

/** They start or discard something, so they count only when pressed alone. @type {Record<string, () => unknown>} */
const ACTING = {
  z: click("freeze"),
  s: click("snapshot"),
  r: async () => (store.state?.recording || (await confirmed("Start recording?", "Record"))) && byId("record").click(),
  u: () => store.tab === "teach" && byId("undo").click(),
};

/** @type {Record<string, [number, number]>} */
const ARROWS = { arrowup: [-1, 0], arrowdown: [1, 0], arrowleft: [0, -1], arrowright: [0, 1] };

// Someone who types on after a field has lost the focus is still typing.
let typingUntil = 0;
let waiting = 0;

addEventListener("keydown", (event) => {
  const [key, target] = [event.key.toLowerCase(), /** @type {HTMLElement} */ (event.target)];
  const [isLetter, now] = [/^\p{L}$/u.test(key), performance.now()];
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.closest("input:not([type=range]), select, dialog")) {
    typingUntil = key === "enter" || key === "escape" ? 0 : now + TYPING_MS;
    return;
  }
  if (key.length === 1 && (now < typingUntil || (isLetter && (waiting || !(key in VIEWING || key in ACTING))))) {
    clearTimeout(waiting);
    [waiting, typingUntil] = [0, now + TYPING_MS];
  } else if (key in ARROWS && !target.matches("input")) {
    const step = event.shiftKey ? 10 : 1;
    byId("stage").focus();
    moveCursor(step * ARROWS[key][0], step * ARROWS[key][1]);
  } else if (event.repeat || (key.length > 1 && target.matches("input"))) return;
  else if (key === "enter" && target.id === "stage") tapCursor();
  else if (key in VIEWING) VIEWING[key]();
  else if (key in ACTING)
    waiting = setTimeout(() => {
      waiting = 0;
      attempt(ACTING[key]);
    }, ALONE_MS);
  else if (/^[1-9]$/.test(key) && store.tab === "teach")
    byId("teach-tissues").querySelectorAll("button")[Number(key) - 1]?.click();
  else return;
  event.preventDefault();
});
