import { call } from "./api.js";
import { drawSpectra } from "./charts.js";
import { byId, css, make, percent, sentence, write } from "./dom.js";
import { colourOf, shown, store, update, watch } from "./store.js";
import { tapListeners } from "./viewport.js";

const POLL_MS = 250;

tapListeners.push((cursor) => store.tab === "inspect" && update({ cursor }));

/** @param {PixelAnswer | null} answer */
function show(answer) {
  const { model, cursor } = store;
  const doubt = answer?.between.length
    ? `: ${answer.between.join(" or ")}`
    : answer?.tissue === "undecided"
      ? ": unlike any trained tissue"
      : "";
  write(byId("inspected"), answer ? sentence(answer.tissue) + doubt : cursor ? "No map" : "Tap a pixel");
  const rows = Object.entries(answer?.probabilities ?? {}).flatMap(([name, share]) => {
    const bar = make("i", "");
    Object.assign(bar.style, { width: `${100 * share}%`, background: css(colourOf(name)) });
    return [make("span", "", sentence(name)), bar, make("span", "", percent(share))];
  });
  byId("probabilities").replaceChildren(...rows);
  const { means = {}, spreads = {} } = model?.tissues ?? {};
  const tissues = Object.entries(means).map(([label, mean]) => ({
    mean,
    spread: spreads[label],
    colour: colourOf(model?.classes[label] ?? ""),
  }));
  drawSpectra(
    /** @type {HTMLCanvasElement} */ (byId("spectrum")),
    model?.wavelengths_nm ?? [],
    tissues,
    answer?.spectrum ?? null,
  );
}

async function poll() {
  const { cursor, still } = store;
  if (store.tab === "inspect" && cursor && shown()?.labels) {
    const held = still ? `&frame=${still.packets[0].frame}` : "";
    const answer = await call("GET", `live/point?row=${cursor.row}&column=${cursor.column}${held}`).catch(() => null);
    if (cursor === store.cursor && shown()?.labels) show(answer);
  }
  setTimeout(poll, POLL_MS);
}
poll();

// An answer goes with its map.
watch(
  () => [store.cursor, !shown()?.labels, store.model, store.palette],
  () => show(null),
);
