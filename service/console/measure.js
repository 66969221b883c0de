// The size of what is shown as tumour. A ruler's scale holds for its own frozen picture alone, since the camera may move.

import { freeze } from "./actions.js";
import { call } from "./api.js";
import { ask, attempt, byId, field, make, onClick, press, write } from "./dom.js";
import { shown, store, update, watch } from "./store.js";
import { tapListeners } from "./viewport.js";

const POLL_MS = 700;
const SHORTEST_PIXELS = 10; // A tap is good to a pixel or two.

/** @type {{ends: Place[], pixelMm: number | null} | null} */
let ruler = null;

const frozenFrame = () => (store.still?.kind === "FROZEN" ? store.still.packets[0].frame : undefined);
const measurable = () => store.tab === "inspect" && !store.reviewing && Boolean(shown()?.labels);

/** @param {typeof ruler} next */
function setRuler(next) {
  if (!ruler && !next) return;
  ruler = next;
  update({ corners: ruler?.ends ?? [] });
}

onClick(byId("ruler"), async () => {
  if (ruler) return setRuler(null);
  if (frozenFrame() === undefined) await freeze();
  if (frozenFrame() !== undefined) setRuler({ ends: [], pixelMm: null });
});

tapListeners.push((place) => {
  if (!ruler || ruler.ends.length === 2) return;
  setRuler({ ends: [...ruler.ends, place], pixelMm: null });
  if (ruler.ends.length === 2) attempt(askForLength);
});

async function askForLength() {
  const [measured, [from, to]] = [ruler, ruler?.ends ?? []];
  const pixels = Math.hypot(to.row - from.row, to.column - from.column);
  if (pixels < SHORTEST_PIXELS) {
    setRuler({ ends: [], pixelMm: null });
    throw new Error("those two marks are too close; tap two that lie further apart");
  }
  const typed = await ask("How far apart are the two marks?", "Measure", [
    { placeholder: "Millimetres", type: "number", min: "1", max: "500", step: "any", required: true },
  ]);
  if (ruler === measured) setRuler(typed && { ends: [from, to], pixelMm: Number(typed[0]) / pixels });
}

/** @param {MeasuredRegion[]} regions */
function size(regions) {
  if (!regions.length) return "None shown";
  const scaled = regions.every(({ area_mm2, diameter_mm }) => area_mm2 !== null && diameter_mm !== null);
  const area = regions.reduce((sum, one) => sum + (scaled ? (one.area_mm2 ?? 0) : one.area_pixels), 0);
  const longest = Math.max(...regions.map((one) => (scaled ? (one.diameter_mm ?? 0) : one.diameter_pixels)));
  const parts = regions.length > 1 ? ` in ${regions.length} parts` : "";
  return `${Math.round(area)} ${scaled ? "mm²" : "px"}${parts}, up to ${Math.round(longest)} ${scaled ? "mm" : "px"} across`;
}

/** @param {Measurements | null} found */
function show(found) {
  const rows = { Tumour: found?.regions, "May be tumour": found?.possible_regions };
  byId("sizes").replaceChildren(
    ...Object.entries(rows).flatMap(([name, regions]) => [
      make("dt", "", name),
      make("dd", "", regions ? size(regions) : "–"),
    ]),
  );
}

let turn = 0;

/** @param {number} mine */
async function follow(mine) {
  while (turn === mine) {
    const query = Object.entries({ frame: frozenFrame(), pixel_mm: ruler?.pixelMm }).filter(([, value]) => value);
    const late = setTimeout(() => turn === mine && show(null), POLL_MS); // A size must not outlast its map.
    const found = await call("GET", `live/regions?${query.map((pair) => pair.join("=")).join("&")}`).catch(() => null);
    clearTimeout(late);
    if (turn === mine) show(found);
    if (found && store.still) return;
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

watch(
  () => [frozenFrame(), store.tab],
  () => setRuler(null),
);

watch(
  () => [measurable(), store.still, ruler],
  () => {
    byId("measure").hidden = store.reviewing;
    field("ruler").disabled = !measurable();
    press(byId("ruler"), ruler !== null);
    const help = ruler?.pixelMm
      ? "True only at the ruler’s height."
      : "Tap two marks on a ruler that lies on the tissue.";
    write(byId("ruler-note"), ruler ? help : "");
    show(null);
    turn += 1;
    if (measurable()) follow(turn);
  },
);
