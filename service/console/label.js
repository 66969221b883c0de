// The spectral-angle tool. The server sends every pixel's angle once, so the slider needs no requests.

import { call, fetchPacket, request } from "./api.js";
import { attempt, byId, field, onClick, press, toast, write } from "./dom.js";
import { store, update, watch } from "./store.js";
import { TissuePicker } from "./tissues.js";
import { tapListeners } from "./viewport.js";

const picker = new TissuePicker(byId("label-tissues"), preview);
const labelling = () => store.still?.kind === "LABELLING";

/** The frame with the regions added so far. @type {Packet | null} */
let saved = null;
/** @type {Float32Array | null} */
let angles = null;
/** @type {Place | null} */
let reference = null;
let outlining = false;

/** @param {string} recording @param {number} frame */
export async function startLabelling(recording, frame) {
  await call("POST", "labelling", { recording, frame });
  field("patient-id").value = "";
  await reload();
  picker.offer(saved?.legend.filter(({ name }) => name !== "blood") ?? []);
}

async function reload() {
  saved = await fetchPacket("labelling/frame");
  angles = null;
  outlining = false;
  update({ cursor: null, corners: [] });
  preview();
}

/** @param {Packet} packet */
function insideOutline({ rows, columns }) {
  const context = new OffscreenCanvas(columns, rows).getContext("2d");
  if (store.corners.length < 3 || !context) return null;
  for (const { row, column } of store.corners) context.lineTo(column + 0.5, row + 0.5);
  context.fill();
  return new Uint32Array(context.getImageData(0, 0, columns, rows).data.buffer);
}

function preview() {
  if (!saved?.labels) return;
  const [labels, threshold, inside] = [saved.labels.slice(), field("threshold").valueAsNumber, insideOutline(saved)];
  const label = saved.legend.find(({ name }) => name === picker.chosen)?.label;
  angles?.forEach((angle, i) => {
    if (label && angle <= threshold && (!inside || inside[i])) labels[i] = label;
  });
  write(byId("threshold-name"), `Angle ${threshold.toFixed(3)}`);
  press(byId("outline"), outlining);
  field("add-region").disabled = !(angles && label);
  update({ still: { kind: "LABELLING", packets: [{ ...saved, labels }], captions: [] } });
}

tapListeners.push((place) => {
  if (!labelling()) return;
  attempt(async () => {
    if (outlining) {
      update({ corners: [...store.corners, place] });
    } else {
      angles = new Float32Array(
        await (await request("GET", `labelling/angles?row=${place.row}&column=${place.column}`)).arrayBuffer(),
      );
      update({ cursor: place });
      reference = place;
    }
    if (labelling()) preview();
  });
});

field("threshold").addEventListener("input", preview);
onClick(byId("outline"), () => {
  outlining = !outlining;
  if (outlining) update({ corners: [] });
  preview();
});
onClick(byId("add-region"), async () => {
  const outline = store.corners.length < 3 ? null : store.corners.map(({ row, column }) => [row, column]);
  await call("POST", "labelling/regions", {
    ...reference,
    tissue: picker.chosen,
    threshold: field("threshold").valueAsNumber,
    outline,
  });
  await reload();
});
onClick(byId("undo-region"), async () => {
  await call("DELETE", "labelling/regions/last");
  await reload();
});
onClick(byId("save-labels"), async () => {
  const name = field("labelled-by").value.trim();
  if (!name) throw new Error("say who labelled this frame");
  await call("POST", "labelling/save", { labelled_by: name, patient: field("patient-id").value.trim() || null });
  toast("labels saved in the case’s folder");
});

watch(
  () => [labelling()],
  () => {
    byId("labelling").hidden = !labelling();
    byId("reviewing").hidden = labelling();
    if (!labelling()) update({ cursor: null, corners: [] });
  },
);
