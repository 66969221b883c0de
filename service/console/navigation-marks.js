// The plan, the pointer, the pairs and the sweep, drawn over the live picture and map.

import { make, sentence } from "./dom.js";
import { navigation } from "./navigation-feed.js";
import "./stage.js";
import { store, watch } from "./store.js";

const SVG = "http://www.w3.org/2000/svg";
const AT_SURFACE_MM = 1;

const overlays = [...document.querySelectorAll(".layers")].map((layers) =>
  layers.appendChild(make("div", "navigation")),
);

/** @param {number} depth */
export const depthText = (depth) => (depth < AT_SURFACE_MM ? "at the surface" : `${Math.round(depth)} mm deep`);

/** What the spectra and the plan say at the tip. @param {NonNullable<Overview["pointer"]>} pointer */
export function pointerText({ answer }) {
  if (!answer?.tissue) return sentence(answer?.status ?? "no map");
  const { tissue, tumour_distance_mm: tumour, plan_depth_mm: plan, earlier } = answer;
  const before = earlier?.tissue === tissue ? null : earlier;
  const parts = [
    before ? `${sentence(before.tissue)} ${Math.ceil(before.age_ms / 1000)} s ago` : sentence(tissue),
    (before ?? answer).tissue !== "tumour" && tumour !== null && `${Math.round(tumour)} mm to tumour`,
    plan !== null && `plan ${depthText(plan)}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @param {Packet} packet @param {Overview} overview */
function drawing({ rows, columns }, { plan, pointer, pairs, sweep }) {
  const lines = document.createElementNS(SVG, "svg");
  lines.setAttribute("viewBox", `-0.5 -0.5 ${columns} ${rows}`);
  lines.setAttribute("preserveAspectRatio", "none");
  /** @type {Element[]} */
  const parts = [lines];

  /** @param {string} style @param {string} d */
  const stroke = (style, d) => {
    for (const name of [`${style} shadow`, style]) {
      const path = lines.appendChild(document.createElementNS(SVG, "path"));
      path.setAttribute("class", name);
      path.setAttribute("d", d);
    }
  };
  /** @param {string} style @param {Pixel} pixel @param {string} text */
  const pin = (style, [row, column], text) => {
    const mark = make("div", `pin ${style}${column > 0.6 * columns ? " leftwards" : ""}`, make("span", "", text));
    mark.style.top = `${(100 * (row + 0.5)) / rows}%`;
    mark.style.left = `${(100 * (column + 0.5)) / columns}%`;
    parts.push(mark);
  };

  const named = new Set();
  for (const { depth_mm: depth, pixels } of [...(plan?.contours ?? [])].sort(
    (a, b) => b.pixels.length - a.pixels.length,
  )) {
    stroke(depth === null ? "plan" : "plan depth", `M${pixels.map(([row, column]) => `${column} ${row}`).join("L")}Z`);
    if (named.has(depth)) continue;
    named.add(depth);
    if (depth === null) {
      const top = pixels.reduce((best, pixel) => (pixel[0] < best[0] ? pixel : best));
      pin("plan-name", top, `MRI plan, ${depthText(plan?.depth_mm ?? 0)}`);
    } else if (depth >= AT_SURFACE_MM) {
      // Each depth is named on another side, as the lines can lie close together.
      const [down, across] = [Math.sin(depth / 8), Math.cos(depth / 8)];
      const reach = (/** @type {Pixel} */ [row, column]) => down * row + across * column;
      pin(
        "plan-depth",
        pixels.reduce((best, pixel) => (reach(pixel) > reach(best) ? pixel : best)),
        `${depth} mm`,
      );
    }
  }
  if (sweep?.pixels.length) stroke("swept", sweep.pixels.map(([row, column]) => `M${column} ${row}h0`).join(""));
  for (const [place, { pixel, touched }] of store.tab === "navigate" ? pairs.entries() : []) {
    if (pixel) pin(touched ? "pair" : "pair waiting", pixel, String(place + 1));
  }
  if (pointer?.pixel) {
    pin(
      `tip${pointer.answer?.tissue ? "" : " off"}${pointer.resting ? " resting" : ""}`,
      pointer.pixel,
      pointerText(pointer),
    );
  }
  return parts;
}

// It describes this moment, so it is never drawn on a frozen or recorded frame.
const visible = () => !store.still && !store.overlayHidden && Boolean(store.live?.rows);

watch(
  () => [navigation.overview, visible(), store.tab],
  () => {
    const [{ overview }, { live }] = [navigation, store];
    for (const overlay of overlays) {
      overlay.replaceChildren(...(overview && live && visible() ? drawing(live, overview) : []));
    }
  },
);
