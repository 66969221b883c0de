import { call } from "./api.js";
import { shown, store, update, watch } from "./store.js";

/**
 * Asks a route about the frozen frame, and again when a selected value changes. Returns a function that gives the
 * answer, or null while there is none.
 * @param {string} path
 * @param {() => unknown[]} select
 */
export function aboutFrozen(path, select) {
  const frozenFrame = () => store.still?.kind === "FROZEN" && shown()?.frame;
  /** @type {any} */
  let answer = null;
  watch(
    () => [frozenFrame(), ...select()],
    async () => {
      const frame = frozenFrame();
      answer = null;
      const found = frame ? await call("GET", `${path}?frame=${frame}`).catch(() => null) : null;
      if (!frame || frame !== frozenFrame()) return;
      answer = found;
      update({});
    },
  );
  return () => answer;
}
