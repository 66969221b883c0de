import { call } from "./api.js";
import { byId, field, make, onClick, press, write } from "./dom.js";
import { layerTitle, shown, store, update, watch } from "./store.js";
import { zoomBy } from "./viewport.js";

const MODES = { beside: "Side by side", overlay: "Overlay", outline: "Outline" };
const modes = Object.keys(MODES);

export const nextMode = () =>
  update({ mode: modes[(modes.indexOf(store.mode) + 1) % modes.length], overlayHidden: false });

for (const [mode, name] of Object.entries(MODES)) {
  const button = make("button", "", name);
  onClick(button, () => update({ mode, overlayHidden: false }));
  byId("modes").append(button);
}

field("opacity").addEventListener("input", () => update({ opacity: field("opacity").valueAsNumber / 100 }));
field("band").addEventListener("input", () => update({ band: field("band").valueAsNumber }));
onClick(byId("palette"), () => update({ palette: store.palette === "paper" ? "accessible" : "paper" }));
onClick(byId("merge-blood"), () =>
  call("PUT", "display", { ...store.state?.display, merge_blood: !store.state?.display.merge_blood }),
);
onClick(byId("zoom-in"), () => zoomBy(1.5));
onClick(byId("zoom-out"), () => zoomBy(1 / 1.5));
onClick(byId("zoom-reset"), () => zoomBy(0));

watch(
  () => [store.mode, store.palette, store.band, store.model, store.state?.display.merge_blood, store.reviewing],
  () => {
    for (const [i, mode] of modes.entries()) press(byId("modes").children[i], mode === store.mode);
    press(byId("palette"), store.palette === "paper");
    press(byId("merge-blood"), Boolean(store.state?.display.merge_blood));
    const wavelengths = store.model?.wavelengths_nm ?? [];
    field("merge-blood").disabled = store.reviewing; // It would change the live map, on every screen.
    field("opacity").disabled = store.mode !== "overlay";
    field("band").max = String(wavelengths.length - 1);
    write(byId("band-name"), wavelengths[store.band] ? `Band ${Math.round(wavelengths[store.band])} nm` : "All bands");
  },
);

/** The layers with a colour scale that the service last sent. @type {string[]} */
let offered = [];
function viewableLayers() {
  const packet = shown();
  if (packet?.first) offered = Object.keys(packet.layers).filter((name) => packet.layers[name].scale.length);
  return offered;
}

export const nextLayer = () => update({ layer: offered[offered.indexOf(store.layer) + 1] ?? "" });

watch(
  () => [viewableLayers().join(), store.layer],
  () => {
    const buttons = offered.map((name) => {
      const button = make("button", "", layerTitle(name));
      press(button, name === store.layer);
      onClick(button, () => update({ layer: name === store.layer ? "" : name }));
      return button;
    });
    byId("layers").replaceChildren(...buttons);
  },
);
