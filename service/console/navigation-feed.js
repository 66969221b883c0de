// The newest overview of navigation. It is asked for only while there is something to show.

import { call } from "./api.js";
import { store, update } from "./store.js";

const TURN_MS = 80;
const IDLE_TURN_MS = 400;
const STALE_MS = 1000;

export const navigation = {
  /** Null if it is not fresh. @type {Overview | null} */
  overview: null,
};

let text = "null";
let staleTimer = 0;

/** @param {Overview | null} overview */
function take(overview) {
  const before = text;
  text = JSON.stringify(overview);
  if (text === before) return;
  navigation.overview = overview;
  update({});
}

async function poll() {
  const wanted = store.state && !store.state.case?.waiting && (store.state.registered || store.tab === "navigate");
  const asked = performance.now();
  const overview = wanted ? await call("GET", "navigation").catch(() => null) : null;
  const left = STALE_MS - (performance.now() - asked);
  take(left > 0 ? overview : null);
  clearTimeout(staleTimer);
  staleTimer = setTimeout(() => take(null), left);
  setTimeout(poll, overview?.pointer || store.tab === "navigate" ? TURN_MS : IDLE_TURN_MS);
}

poll();
