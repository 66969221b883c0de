// The labelling tools. The server sends every pixel's spectral angle once, so the slider needs no requests.

import { call, Refusal, request } from "./api.js";
import { ask, attempt, byId, confirmed, field, makeButton, onClick, press, sentence, toast, write } from "./dom.js";
import { changeDraft, draft, hasUnsaved, markSaved, onServer, openDraft, withRegions } from "./draft.js";
import { store, update, watch } from "./store.js";
import { TissuePicker } from "./tissues.js";
import { dragging, tapListeners } from "./viewport.js";

const TOOLS = { alike: "Select alike", outline: "Outline", brush: "Brush", eraser: "Eraser" };
const NEW_LABEL = 254; // Until the server has given a new class its own.
const NEW_COLOUR = /** @type {Rgb} */ ([255, 255, 255]);
const picker = new TissuePicker(byId("label-tissues"), () => {
  if (draft?.selection) changeDraft({ selection: { ...draft.selection, tissue: picker.chosen } });
  preview();
});

/** The frame with the regions added so far. @type {Packet | null} */
let frame = null;
/** To the selection's pixel. @type {Float32Array | null} */
let angles = null;
/** The stroke under the finger. @type {Place[]} */
let path = [];
let tool = "alike";
let newClass = "";
/** @type {() => unknown} */
let onClose = () => {};
/** @type {Promise<unknown>} */
let lastChange = Promise.resolve();

export const isLabelling = () => draft !== null;
const onStage = () => store.still?.kind === "LABELLING" && store.tab === "review";

/** @param {() => unknown} listener */
export function whenLabellingCloses(listener) {
  onClose = listener;
}

/** Changes run in turn, so that on a slow network a quick second stroke waits for the first. @param {() => unknown} change */
function inTurn(change) {
  lastChange = lastChange.catch(() => {}).then(() => draft && change());
  return lastChange;
}

/** @param {string} caseName @param {FrameChoice} choice */
export async function startLabelling(caseName, choice) {
  const { labelled_by: by, patient } = await openDraft(caseName, choice);
  field("labelled-by").value ||= by;
  field("patient-id").value = patient ?? "";
  frame = angles = picker.chosen = null;
  tool = "alike";
}

export const showLabelling = () =>
  inTurn(async () => {
    if (!frame) preview(); // So that the live map does not stand in for it.
    frame ??= await withRegions(draft?.regions ?? []);
    if (draft?.selection && !angles) {
      [picker.chosen, field("threshold").value] = [draft.selection.tissue, String(draft.selection.threshold)];
      await fetchAngles(draft.selection);
    }
    preview();
  });

/** Returns the threshold that the server suggests. @param {Place} place */
async function fetchAngles({ row, column }) {
  const response = await onServer(() => request("GET", `labelling/angles?row=${row}&column=${column}`));
  angles = new Float32Array(await response.arrayBuffer());
  return Number(response.headers.get("X-Cortimap-Threshold"));
}

/** 1 where a shape covers the frame. @param {Packet} packet @param {(context: OffscreenCanvasRenderingContext2D) => void} draw */
function mask({ rows, columns }, draw) {
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (
    new OffscreenCanvas(columns, rows).getContext("2d")
  );
  context.translate(0.5, 0.5);
  draw(context);
  return new Uint32Array(context.getImageData(0, 0, columns, rows).data.buffer).map((pixel) => pixel >>> 31);
}

/** The selection and the stroke, painted into `labels`. Returns the selection's pixels. @param {Packet} packet @param {Uint8Array} labels @param {number} label */
function paintUnadded(packet, labels, label) {
  const { selection, corners = [] } = draft ?? {};
  let count = 0;
  if (selection && angles) {
    const inside =
      corners.length > 2 &&
      mask(packet, (context) => {
        for (const { row, column } of corners) context.lineTo(column, row);
        context.fill();
      });
    angles.forEach((angle, i) => {
      if (!(angle <= selection.threshold) || (inside && !inside[i])) return;
      labels[i] = label;
      count++;
    });
  }
  if (path.length) {
    const brushed = mask(packet, (context) => {
      Object.assign(context, {
        lineWidth: 2 * field("brush-size").valueAsNumber + 1,
        lineCap: "round",
        lineJoin: "round",
      });
      for (const { row, column } of [path[0], ...path]) context.lineTo(column, row);
      context.stroke();
    });
    for (let i = 0; i < labels.length; i++) if (brushed[i]) labels[i] = tool === "eraser" ? 0 : label;
  }
  return count;
}

function preview() {
  if (!draft || !store.reviewing) return;
  const still = { kind: /** @type {const} */ ("LABELLING"), captions: [], caseName: draft.caseName };
  if (!frame?.labels)
    return update({
      still: { ...still, packets: [/** @type {any} */ ({ planes: [], layers: {}, values: {}, reason: "loading" })] },
    });
  const unknown = {
    label: NEW_LABEL,
    name: newClass || "selected",
    colours: { accessible: NEW_COLOUR, paper: NEW_COLOUR },
  };
  const known = frame.legend.filter(({ name }) => name !== "blood");
  if (draft.selection?.tissue && !known.some(({ name }) => name === draft?.selection?.tissue))
    newClass = draft.selection.tissue;
  picker.offer(
    newClass && !known.some(({ name }) => name === newClass) ? [...known, { ...unknown, name: newClass }] : known,
  );
  const labels = frame.labels.slice();
  const count = paintUnadded(frame, labels, known.find(({ name }) => name === picker.chosen)?.label ?? NEW_LABEL);
  const brushing = tool === "brush" || tool === "eraser";
  for (const [i, name] of Object.keys(TOOLS).entries()) press(byId("label-tools").children[i], name === tool);
  byId("by-angle").hidden = byId("add-region").hidden = brushing;
  byId("by-brush").hidden = !brushing;
  write(byId("threshold-name"), `Angle ${field("threshold").valueAsNumber.toFixed(3)}`);
  write(byId("label-note"), `${advice(count)}${hasUnsaved() ? " Not saved yet." : ""}`);
  field("add-region").disabled = !(draft.selection && picker.chosen);
  field("undo-region").disabled = !(draft.selection || draft.corners.length || draft.regions.length);
  byId("remove-labels").hidden = !draft.revision;
  const legend = [...frame.legend.slice(0, -1), unknown, ...frame.legend.slice(-1)];
  update({
    still: { ...still, packets: [{ ...frame, labels, legend }] },
    cursor: draft.selection,
    corners: draft.corners,
  });
}

/** @param {number} count */
function advice(count) {
  if (tool === "eraser") return "Drag over labels to erase them.";
  if (tool === "outline") return "Tap the corners of an outline. Only what lies inside is selected.";
  if (draft?.selection)
    return `${count.toLocaleString()} pixels are selected. ${picker.chosen ? "Move the slider for more or fewer, then add the region." : "Pick their tissue."}`;
  if (!picker.chosen) return "Pick a tissue.";
  return tool === "brush" ? "Drag to paint." : `Tap a typical place of ${picker.chosen} to select what is like it.`;
}

/** @param {Region} region */
async function add(region) {
  frame = await withRegions([...(draft?.regions ?? []), region]);
}

async function addSelection() {
  const { selection, corners = [] } = draft ?? {};
  if (!selection) return;
  if (!selection.tissue) throw new Error("pick the tissue of the selected pixels, or undo the selection");
  await add({ ...selection, outline: corners.length < 3 ? null : corners.map(({ row, column }) => [row, column]) });
  changeDraft({ selection: null, corners: [] });
}

/** @param {() => unknown} change */
const changing = (change) => inTurn(change).finally(preview);

tapListeners.push((place) => {
  if (!onStage() || tool === "brush" || tool === "eraser") return;
  attempt(() =>
    changing(async () => {
      if (tool === "outline") return changeDraft({ corners: [...(draft?.corners ?? []), place] });
      field("threshold").value = String(await fetchAngles(place));
      changeDraft({
        selection: {
          row: place.row,
          column: place.column,
          tissue: picker.chosen,
          threshold: field("threshold").valueAsNumber,
        },
      });
    }),
  );
});

dragging.takers.push(() => {
  if (!onStage() || (tool !== "brush" && tool !== "eraser")) return null;
  const tissue = tool === "brush" ? picker.chosen : null;
  if (tool === "brush" && !tissue) return toast("pick a tissue first", "warning") ?? null;
  const own = /** @type {Place[]} */ ([]);
  return (place) => {
    if (place) {
      own.push(place);
      path = own;
      return preview();
    }
    const stroke = {
      path: own.map(({ row, column }) => [row, column]),
      radius: field("brush-size").valueAsNumber,
      tissue,
    };
    attempt(() =>
      changing(async () => {
        if (own.length) await add(stroke).finally(() => own.splice(0));
      }),
    );
  };
});

for (const [name, title] of Object.entries(TOOLS)) {
  const choose = () =>
    changing(async () => {
      // A stroke goes on top of the selection, as it is seen to.
      if ((name === "brush" || name === "eraser") && draft?.selection) await addSelection();
      tool = name;
    });
  byId("label-tools").append(makeButton("", choose, title));
}

field("threshold").addEventListener("input", () => {
  if (draft?.selection) changeDraft({ selection: { ...draft.selection, threshold: field("threshold").valueAsNumber } });
  preview();
});

onClick(byId("new-class"), async () => {
  const typed = await ask("Name a class of your own", "Add class", [
    { placeholder: "Class name", required: true, maxLength: 40 },
  ]);
  if (!typed) return;
  picker.chosen = newClass = typed[0].toLowerCase().replace(/\s+/g, " ");
  picker.onChange();
});

onClick(byId("add-region"), () => changing(addSelection));

onClick(byId("undo-region"), () =>
  changing(async () => {
    if (draft?.corners.length && (tool === "outline" || !draft.selection))
      changeDraft({ corners: draft.corners.slice(0, -1) });
    else if (draft?.selection) changeDraft({ selection: null });
    else frame = await withRegions(draft?.regions.slice(0, -1) ?? []);
  }),
);

onClick(byId("save-labels"), () =>
  changing(async () => {
    const signature = {
      labelled_by: field("labelled-by").value.trim(),
      patient: field("patient-id").value.trim() || null,
    };
    if (!signature.labelled_by) throw new Error("say who labelled this frame");
    await addSelection();
    /** @param {string | null | undefined} replaces */
    const save = async (replaces) =>
      markSaved(await onServer(() => call("POST", "labelling/save", { ...signature, replaces })));
    try {
      await save(draft?.revision ?? new Date(0).toISOString());
    } catch (error) {
      if (!(error instanceof Refusal && error.code === "labels-changed")) throw error;
      if (!(await confirmed(`${sentence(error.message)}. Replace them with yours?`, "Replace"))) return;
      const { revision } = await call("POST", "labelling", draft?.choice);
      frame = await withRegions(draft?.regions ?? []);
      await save(revision);
    }
    toast("labels saved");
  }),
);

function close() {
  changeDraft(null);
  update({ cursor: null, corners: [] });
  return onClose();
}

onClick(byId("stop-labelling"), async () => {
  await lastChange.catch(() => {});
  if (!hasUnsaved() || (await confirmed("Some labels are not saved. Close and lose them?", "Discard"))) await close();
});

onClick(byId("remove-labels"), async () => {
  if (!(await confirmed("Remove this frame’s labels from the training data?", "Remove"))) return;
  await request("DELETE", `labels/${draft?.name}`);
  toast("labels removed");
  await close();
});

watch(
  () => [onStage()],
  () => onStage() || update({ corners: [] }),
);
