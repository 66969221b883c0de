// The header, the alarms and the legend. Figures change a few times a second, so that they can be read.

import { byId, make, percent, sentence, swatch, write } from "./dom.js";
import { store, watch } from "./store.js";
import { age } from "./stream.js";

const REFRESH_MS = 400;

/** @param {number} minutes */
const timeLeft = (minutes) => (minutes < 120 ? `${Math.floor(minutes)} min` : `${Math.floor(minutes / 60)} h`);

function showHeader() {
  const { state, live, still } = store;
  const origin = state?.source?.origin;
  if (store.reviewing && !still) write(byId("source"), "ARCHIVE", "frozen");
  else if (still) write(byId("source"), state ? still.kind : `${still.kind} · OFFLINE`, "frozen");
  else if (origin) write(byId("source"), origin, origin !== "LIVE" ? "unreal" : live ? "live" : "warning");
  else write(byId("source"), state ? "NO SOURCE" : "OFFLINE", "warning");
  const silence = still ? ["the service does not answer, so this picture is all that there is"] : [];
  write(byId("alarms"), (state?.alarms ?? silence).map(sentence).join(" · "));
  if (!state || store.reviewing) {
    for (const value of document.querySelector("header")?.querySelectorAll("dd") ?? [])
      if (value.id !== "recording") write(value, "–");
    if (still?.caseName) write(byId("case-name"), still.caseName);
    const models = still?.packets.flatMap((packet) => packet.model_name ?? []);
    if (models?.length) write(byId("model"), models.join(" | "));
  }
  if (!state) return write(byId("recording"), "–");
  const { recording } = state;
  const recorded = recording ? (recording.lost_frames ? `● ${recording.lost_frames} lost` : "● On") : "Off";
  write(
    byId("recording"),
    `${recorded} · disk ${timeLeft(state.disk_minutes)}`,
    recording?.problem ? "warning" : recording ? "recording" : "",
  );
  if (store.reviewing) return;
  const { calibration, model, points } = state;
  const waiting = state.case?.waiting;
  write(
    byId("case-name"),
    state.case ? `${waiting ? "Waiting: " : ""}${state.case.name || "Unnamed"}` : "None",
    waiting ? "warning" : "",
  );
  write(byId("rate"), live ? `${Math.round(state.source?.rate_hz ?? 0)} /s` : "–");
  write(byId("age"), live && !still ? `${Math.round(age())} ms` : "–");
  write(byId("model"), still?.packets[0].model_name ?? model.name);
  write(byId("taught"), model.taught ? `Taught${points.length ? `, ${points.length}` : ""}` : "Not taught");
  const ready = calibration.status === "ready";
  write(
    byId("calibration"),
    sentence(calibration.status === "missing" ? `needs ${calibration.missing.join(", ")}` : calibration.status),
    ready ? "" : "warning",
  );
}

/** Whether the live map cannot show this tissue yet. A share of 0% would say that there is none. @param {string} name */
const untaught = (name) =>
  !store.reviewing &&
  !store.state?.display.plain &&
  name in (store.model?.withheld ?? {}) &&
  !store.state?.points.some(({ tissue }) => tissue === name);

/** @param {Packet} packet @returns {[Rgb, boolean, string, string][]} Colour, whether it is hatched, name and share. */
function legendOf({ labels, legend, layers }) {
  const { scale, dtype } = layers?.[store.layer] ?? {};
  if (scale) {
    const unknown = dtype === "float32" ? [{ colour: /** @type {Rgb} */ ([0, 0, 0]), caption: "Unknown" }] : [];
    return [...scale, ...unknown].map(({ colour, caption }) => [colour, false, caption, ""]);
  }
  if (!labels) return [];
  const counts = new Uint32Array(256);
  for (let i = 0; i < labels.length; i++) counts[labels[i]]++;
  const labelling = store.still?.kind === "LABELLING";
  const entries = labelling ? legend.filter(({ label }) => label && counts[label]) : [...legend.slice(1), legend[0]];
  return entries.map(({ label, name, colours }) => [
    colours[store.palette],
    label === 255,
    sentence(name),
    labelling
      ? `${counts[label].toLocaleString()} px`
      : !counts[label] && untaught(name)
        ? "not taught"
        : percent(counts[label] / labels.length),
  ]);
}

let shownLegends = "";

/** One for each map on the stage. */
function showLegend() {
  const legends = (store.still?.packets ?? (store.live ? [store.live] : [])).map(legendOf);
  const captions = legends.length > 1 ? (store.still?.captions ?? []) : [];
  const wanted = JSON.stringify([legends, captions]);
  if (wanted === shownLegends) return;
  shownLegends = wanted;
  const lists = legends.map((entries, i) =>
    make(
      "ul",
      "",
      ...(captions[i] ? [make("li", "whose", `${captions[i]}:`)] : []),
      ...entries.map(([colour, hatched, name, share]) =>
        make("li", "", swatch(colour, hatched), name, make("b", "", share)),
      ),
    ),
  );
  byId("legend").replaceChildren(...lists);
}

function refresh() {
  showHeader();
  showLegend();
}

setInterval(refresh, REFRESH_MS);
watch(() => {
  const { state, live, still, palette, layer } = store;
  return [
    still,
    !state,
    store.reviewing,
    palette,
    layer,
    !live?.labels,
    state?.source?.origin,
    state?.model.id,
    state?.case?.id,
    !state?.recording,
    state?.alarms.join(),
  ];
}, refresh);
