// The frame that is being labelled. The page keeps it, so that neither a reload nor a restart loses a region.

import { call, fetchPacket, Refusal } from "./api.js";

/** @type {Draft | null} */
export let draft = JSON.parse(sessionStorage.getItem("draft") ?? "null");

/** @param {Partial<Draft> | null} changes Null closes it. */
export function changeDraft(changes) {
  draft = changes && /** @type {Draft} */ ({ ...draft, ...changes });
  sessionStorage.setItem("draft", JSON.stringify(draft));
}

export const hasUnsaved = () => Boolean(draft && (draft.selection || JSON.stringify(draft.regions) !== draft.saved));

/** @param {string} caseName @param {FrameChoice} choice */
export async function openDraft(caseName, choice) {
  const state = await call("POST", "labelling", choice);
  changeDraft({ caseName, choice, selection: null, corners: [] });
  markSaved(state);
  return state;
}

/** @param {LabellingState} state */
export const markSaved = ({ name, regions, revision }) =>
  changeDraft({ name, regions, revision, saved: JSON.stringify(regions) });

/**
 * Runs a request on the server's copy of the draft, which is made again if the server has lost it.
 * @template T
 * @param {() => Promise<T>} action
 */
export async function onServer(action) {
  try {
    return await action();
  } catch (error) {
    if (!(error instanceof Refusal && error.code === "not-labelling" && draft)) throw error;
    await call("POST", "labelling", draft.choice);
    await call("PUT", "labelling/regions", { regions: draft.regions });
    return action();
  }
}

/** The frame under these regions. They become the draft's only once the server has taken them. @param {Region[]} regions */
export async function withRegions(regions) {
  await onServer(() => call("PUT", "labelling/regions", { regions }));
  changeDraft({ regions });
  return onServer(() => fetchPacket("labelling/frame", { band: null, width: null }));
}

addEventListener("beforeunload", (event) => hasUnsaved() && event.preventDefault());
