// Users' text only ever goes into the page as text.

import { plainly } from "./words.js";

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

/** A name or a message, as the page shows it. @param {string} text */
export const sentence = (text) => plainly(text).replace(/^./, (first) => first.toUpperCase());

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
 * Resolves to null if cancelled, else to what was typed into the inputs.
 * @param {string} question
 * @param {string} yes
 * @param {Partial<HTMLInputElement>[]} inputs Each is labelled by its placeholder.
 * @returns {Promise<string[] | null>}
 */
export function ask(question, yes, inputs = []) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("question"));
  if (dialog.open) return Promise.resolve(null);
  write(byId("question-text"), question);
  write(byId("yes"), yes);
  const fields = inputs.map((input) =>
    Object.assign(make("input", ""), { autocomplete: "off", ariaLabel: input.placeholder }, input),
  );
  byId("answers").replaceChildren(...fields);
  dialog.returnValue = "";
  dialog.showModal();
  (fields[0] ?? byId("no")).focus();
  return new Promise((resolve) => {
    const answer = () => resolve(dialog.returnValue ? fields.map(({ value }) => value.trim()) : null);
    dialog.addEventListener("close", answer, { once: true });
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
 * While the action is at work, the button shows so and ignores a second click.
 * @param {HTMLElement} button
 * @param {() => unknown} action
 */
export function onClick(button, action) {
  button.addEventListener("click", async () => {
    if (button.ariaBusy === "true") return;
    button.ariaBusy = "true";
    await attempt(action);
    button.ariaBusy = "false";
  });
}

/** @param {string} className @param {() => unknown} action @param {...(Node | string)} children */
export function makeButton(className, action, ...children) {
  const button = Object.assign(make("button", className, ...children), { type: "button" });
  onClick(button, action);
  return button;
}
