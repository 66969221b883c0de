// Users' text only ever goes into the page as text.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
export const field = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * Writes only what changed, because every frame comes through here.
 * @param {HTMLElement} element
 * @param {string} text
 * @param {string} tone
 */
export function write(element, text, tone = "") {
  if (element.textContent !== text) element.textContent = text;
  if ((element.dataset.tone ?? "") !== tone) element.dataset.tone = tone;
}

/** @param {Element} button @param {boolean} pressed */
export const press = (button, pressed) => button.setAttribute("aria-pressed", String(pressed));

/** @param {Rgb} colour @param {number} alpha */
export const css = (colour, alpha = 1) => `rgb(${colour.join(" ")} / ${alpha})`;

/** @param {Rgb} colour */
export function swatch(colour, hatched = false) {
  const element = make("i", hatched ? "swatch hatched" : "swatch");
  element.style.backgroundColor = css(colour);
  return element;
}

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** @param {number} share */
export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
/** @param {string} time */
export const clock = (time) =>
  new Date(time).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hour12: false });

/** @param {string} time */
export const dayAndClock = (time) =>
  `${new Date(time).toLocaleDateString([], { day: "numeric", month: "short", year: "numeric" })}, ${clock(time)}`;

let toastTimer = 0;

/** @param {string} text */
export function toast(text, tone = "") {
  write(byId("toast"), sentence(text), tone);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => write(byId("toast"), ""), tone ? 7000 : 2500);
}

/**
 * Resolves to null if cancelled, else to the typed secret, if one is asked for.
 * @param {string} question
 * @param {string} yes
 * @returns {Promise<string | null>}
 */
export function ask(question, yes, secret = false) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("question"));
  if (dialog.open) return Promise.resolve(null);
  write(byId("question-text"), question);
  write(byId("yes"), yes);
  Object.assign(field("answer"), { hidden: !secret, value: "" });
  dialog.returnValue = "";
  dialog.showModal();
  byId(secret ? "answer" : "no").focus();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue ? field("answer").value : null), { once: true });
  });
}

/** @param {string} question @param {string} yes */
export const confirmed = async (question, yes) => (await ask(question, yes)) !== null;

/** Answer the open question with no. */
export const withdrawQuestion = () => /** @type {HTMLDialogElement} */ (byId("question")).close("");

/**
 * Runs an action, and shows why if it fails.
 * @param {() => unknown} action
 */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    toast(error instanceof Error ? error.message : String(error), "warning");
  }
}

/**
 * A second click is ignored while the first is still at work.
 * @param {HTMLElement} button
 * @param {() => unknown} action
 */
export function onClick(button, action) {
  let busy = false;
  button.addEventListener("click", async () => {
    if (busy) return;
    busy = true;
    await attempt(action);
    busy = false;
  });
}
