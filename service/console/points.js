// Taught points, drawn where their tissue lies now, and a word on each pane while healthy is withdrawn.

import { css, make, write } from "./dom.js";
import { aboutFrozen } from "./frozen.js";
import "./stage.js";
import { colourOf, shown, store, watch } from "./store.js";

document.head.append(Object.assign(make("link", ""), { rel: "stylesheet", href: "console/tracking.css" }));

const overlays = [...document.querySelectorAll(".layers")].map((layers) => layers.appendChild(make("div", "points")));
const notes = [...document.querySelectorAll(".pane")].map((pane) => pane.appendChild(make("span", "doubt")));

/** @type {() => Tracking | null} */
const frozen = aboutFrozen("tracking", () => [store.state?.model.id]);

/** Of the frame on the stage. */
export const tracking = () => (store.still ? frozen() : store.live?.labels ? (store.state?.tracking ?? null) : null);

watch(
  () => [tracking(), store.tab === "teach", store.overlayHidden, store.palette],
  () => {
    const [packet, points] = [shown(), store.overlayHidden ? [] : (tracking()?.points ?? [])];
    for (const overlay of overlays) {
      overlay.classList.toggle("small", store.tab !== "teach");
      while (overlay.children.length > points.length) overlay.lastChild?.remove();
      points.forEach(({ row, column, tissue, state, warning }, i) => {
        const mark = /** @type {HTMLElement} */ (overlay.children[i] ?? overlay.appendChild(make("i", "")));
        mark.hidden = row === null || column === null || !packet?.rows;
        mark.className = `mark ${state === "tracked" ? "" : "aside"} ${warning ? "doubted" : ""}`;
        mark.style.top = `${(100 * ((row ?? 0) + 0.5)) / (packet?.rows ?? 1)}%`;
        mark.style.left = `${(100 * ((column ?? 0) + 0.5)) / (packet?.columns ?? 1)}%`;
        mark.style[state === "tracked" ? "backgroundColor" : "borderColor"] = css(colourOf(tissue));
        mark.style[state === "tracked" ? "borderColor" : "backgroundColor"] = "";
      });
    }
  },
);

function note() {
  const { source, calibration, model } = store.state ?? {};
  if (tracking()?.doubt) return "Healthy is withdrawn";
  // Taught points check the light themselves, and a replay had its own.
  const unchecked = calibration?.light === "unverified" && source?.origin !== "REPLAY" && !tracking()?.points.length;
  return unchecked && model?.shows_healthy && tracking() && !store.still
    ? "The light cannot be checked on this scene"
    : "";
}

watch(
  () => [note()],
  () => {
    for (const element of notes) write(element, note());
  },
);
