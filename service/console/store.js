// What the page knows and what the user chose. Modules change it with `update` and follow it with `watch`.

import { sentence } from "./dom.js";

export const store = {
  /** Null while the server is silent. @type {State | null} */
  state: null,
  /** The case that the server last reported, which every control call names. Silence does not end it. */
  caseId: "none",
  /** The newest frame, only while it is fresh. @type {Packet | null} */
  live: null,
  reason: "connecting",
  /** @type {"control" | "watch" | "refused"} */
  access: "control",
  /** Whether the stage belongs to the archive. It stays so under View and Inspect. */
  reviewing: false,
  /** @type {Still | null} */
  still: null,
  /** @type {ModelFacts | null} */
  model: null,
  /** @type {Place | null} */
  cursor: null,
  tappedPane: 0,
  /** @type {Place[]} */
  corners: [],
  tab: "case",
  mode: "beside",
  /** @type {PaletteName} */
  palette: "accessible",
  opacity: 0.45,
  overlayHidden: false,
  /** The layer that is shown in place of the tissue map, if any. */
  layer: "",
  band: -1,
};

/** @type {(() => void)[]} */
const watchers = [];

/**
 * The changes for a state from the server. Replies and the stream overtake each other, so an older one is dropped.
 * @param {State} state
 */
export const ifNewer = (state) =>
  store.state && store.state.moment_ms > state.moment_ms ? {} : { state, caseId: state.case?.id ?? "none" };

/** @param {Partial<typeof store>} changes */
export function update(changes) {
  Object.assign(store, changes);
  for (const watcher of [...watchers]) watcher();
}

/**
 * Calls `react` now, and whenever one of the selected values has changed.
 * @param {() => unknown[]} select
 * @param {() => void} react
 */
export function watch(select, react) {
  /** @type {unknown[] | null} */
  let seen = null;
  const watcher = () => {
    const values = select();
    if (seen && values.every((value, place) => value === seen?.[place])) return;
    seen = values;
    react();
  };
  watchers.push(watcher);
  watcher();
}

/** @param {string} name */
export const layerTitle = (name) => sentence(name.replaceAll(/[-_]/g, " "));

/** The frame on the stage. */
export const shown = () => store.still?.packets[0] ?? store.live;

/** @param {string} name @returns {Rgb} */
export function colourOf(name) {
  const entries = [...(shown()?.legend ?? []), ...(store.model?.legend ?? [])];
  return entries.find((entry) => entry.name === name)?.colours[store.palette] ?? [128, 128, 128];
}
