import { call } from "./api.js";
import { drawSpectra } from "./charts.js";
import { byId, css, make, percent, sentence, write } from "./dom.js";
import { colourOf, store, update, watch } from "./store.js";
import { tapListeners } from "./viewport.js";

const POLL_MS = 250;

tapListeners.push((cursor) => store.tab === "inspect" && update({ cursor }));

/** The pane that was tapped last, where two maps are compared. */
const pane = () => Math.min(store.tappedPane, (store.still?.packets.length ?? 1) - 1);
const packet = () => store.still?.packets[pane()] ?? store.live;

/** @param {PixelAnswer | null} answer */
function heading(answer) {
  const [{ cursor, still }, { labels, legend, columns = 0 } = {}] = [store, packet() ?? undefined];
  if (!cursor) return "Tap a pixel";
  if (!labels) return "No map";
  const caption = still && still.packets.length > 1 ? `${still.captions[pane()]}: ` : "";
  if (!answer) {
    const name = legend?.find(({ label }) => label === labels[cursor.row * columns + cursor.column])?.name;
    return `${caption}${sentence(name ?? "")}${still && !still.points ? "" : " …"}`;
  }
  const doubt = answer.between.length ? answer.between.join(" or ") : "unlike any trained tissue";
  return `${caption}${sentence(answer.tissue)}${answer.tissue === "undecided" ? `: ${doubt}` : ""}`;
}

/** @param {PixelAnswer | null} answer */
function show(answer) {
  const model = store.reviewing ? null : store.model; // The live model's tissues say nothing about a recording's.
  write(byId("inspected"), heading(answer));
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
    model?.wavelengths_nm ?? answer?.wavelengths_nm ?? [],
    tissues,
    answer?.spectrum ?? null,
  );
}

let answered = false;

async function poll() {
  const { cursor, still } = store;
  const path = still ? still.points?.[pane()] : "live/point?";
  if (store.tab === "inspect" && cursor && path && packet()?.labels && !(still && answered)) {
    const answer = await call("GET", `${path}&row=${cursor.row}&column=${cursor.column}`).catch(() => null);
    if (cursor === store.cursor && still === store.still && packet()?.labels) {
      answered = answer !== null;
      show(answer);
    }
  }
  setTimeout(poll, POLL_MS);
}
poll();

// An answer goes with its map.
watch(
  () => [store.cursor, store.still, !packet()?.labels, store.model, store.palette],
  () => {
    answered = false;
    show(null);
  },
);
