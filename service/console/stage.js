// The panes: what each shows, and the marks on them.

import { byId, make, sentence, write } from "./dom.js";
import { erase, paintBitmap, paintLayer, paintMap, paintPicture, resize } from "./paint.js";
import { fitPicture, zoom } from "./sharp.js";
import { layerTitle, shown, store, watch } from "./store.js";
import { attachGestures } from "./viewport.js";

const stage = byId("stage");
const panes = [0, 1].map(() => {
  const [picture, map, marks] = [make("canvas", "picture"), make("canvas", "map"), make("div", "marks")];
  const sharp = make("canvas", "sharp");
  for (const opaque of [picture, sharp]) opaque.getContext("2d", { alpha: false }); // Nothing under them is drawn.
  const [caption, stamp, why] = [make("span", "caption"), make("span", "stamp"), make("span", "")];
  const veil = make("div", "veil", make("strong", "", "NO MAP"), why);
  const root = make("div", "pane", make("div", "layers", picture, sharp, map, marks), veil, caption, stamp);
  attachGestures(root);
  stage.append(root);
  return { root, picture, sharp, map, marks, caption, stamp, veil, why };
});

fitPicture(panes[0].root);

/** @typedef {{packet: Packet | null, caption: string, picture: boolean, mode: string | null}} Content */

/** @returns {Content[]} */
function contents() {
  const { still, live, mode } = store;
  const packets = still?.packets ?? [live];
  const nanometres = packets[0]?.band_nm;
  const picture = {
    packet: packets[0],
    caption: nanometres ? `${Math.round(nanometres)} nm` : "False colour",
    picture: true,
    mode: null,
  };
  if (still?.kind === "LABELLING") return [picture, { ...picture, caption: "Labels", mode: "overlay" }];
  const layer = store.layer && packets[0]?.layers?.[store.layer] ? layerTitle(store.layer) : "";
  const name = (still ? still.packets[0].plain : store.state?.display.plain)
    ? "Plain map, without safeguards"
    : "Tissue map";
  const maps = packets.map((packet, i) => ({
    packet,
    caption: [still?.captions[i] ?? (layer ? "" : name), layer].filter(Boolean).join(" · "),
    picture: mode !== "beside",
    mode,
  }));
  return mode === "beside" && packets.length === 1 ? [picture, ...maps] : maps;
}

/** @param {typeof panes[number]} pane @param {Content} content */
function show(pane, { packet, caption, picture, mode }) {
  const hidden = store.overlayHidden && picture && mode !== null;
  const [coarse, sharp] = picture ? [packet?.picture, packet?.sharp] : [];
  pane.picture.hidden = !(coarse || sharp);
  pane.sharp.hidden = !sharp;
  pane.picture.style.opacity = sharp ? "0" : ""; // It then only marks out the cube's grid.
  if (packet && sharp) {
    resize(pane.picture, packet.columns, packet.rows);
    paintBitmap(pane.sharp, sharp);
  } else if (packet && coarse) paintPicture(pane.picture, packet, coarse);

  const layer = packet?.layers?.[store.layer];
  pane.map.hidden = !(mode && packet?.labels) || hidden;
  const translucent = mode === "overlay" || (mode === "outline" && layer);
  pane.map.style.opacity = translucent ? String(store.still?.kind === "LABELLING" ? 0.75 : store.opacity) : "";
  // A layer's values come with the frame after it was chosen.
  if (!mode || !packet?.labels || (layer && !packet.values[store.layer])) erase(pane.map);
  else if (layer) paintLayer(pane.map, packet, store.layer);
  else paintMap(pane.map, packet, packet.labels, store.palette, mode, store.still || zoom() > 1.5 ? 5 : 3);

  pane.veil.hidden = !mode || Boolean(packet?.labels);
  pane.veil.classList.toggle("banner", !pane.picture.hidden);
  write(pane.why, sentence(packet?.reason ?? store.reason));
  write(pane.caption, packet ? (hidden ? "Overlay hidden" : caption) : "");
  const marks = [store.still?.kind, packet?.source, packet?.simulated && "SIMULATED"];
  write(pane.stamp, [...new Set(marks.filter((mark) => mark && mark !== "LIVE"))].join(" · "));
}

watch(
  () => [
    shown(),
    store.still,
    store.reason,
    store.mode,
    store.palette,
    store.opacity,
    store.overlayHidden,
    store.layer,
  ],
  () => {
    const [wanted, packet] = [contents(), shown()];
    const aspect = packet?.rows ? String(packet.columns / packet.rows) : "";
    if (aspect && stage.style.getPropertyValue("--aspect") !== aspect) stage.style.setProperty("--aspect", aspect);
    if (stage.dataset.panes !== String(wanted.length)) stage.dataset.panes = String(wanted.length);
    stage.classList.toggle("still", store.still !== null);
    panes.forEach((pane, i) => {
      pane.root.hidden = !wanted[i];
      if (wanted[i]) show(pane, wanted[i]);
    });
  },
);

/** @returns {Mark[]} */
function marks() {
  return [
    ...store.corners.map((corner) => ({ ...corner, style: "corner" })),
    ...(store.cursor ? [{ ...store.cursor, style: "cursor" }] : []),
  ];
}

watch(
  () => [JSON.stringify(marks()), shown()?.rows, shown()?.columns],
  () => {
    const packet = shown();
    for (const pane of panes) {
      pane.marks.replaceChildren();
      for (const { row, column, style } of packet?.rows ? marks() : []) {
        const mark = make("i", `mark ${style}`);
        mark.style.top = `${(100 * (row + 0.5)) / (packet?.rows ?? 1)}%`;
        mark.style.left = `${(100 * (column + 0.5)) / (packet?.columns ?? 1)}%`;
        pane.marks.append(mark);
      }
    }
  },
);
