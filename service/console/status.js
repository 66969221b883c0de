// The header, the alarms and the legend. Figures change a few times a second, so that they can be read.

import { byId, make, percent, sentence, swatch, write } from "./dom.js";
import { shown, store, watch } from "./store.js";
import { age } from "./stream.js";

const REFRESH_MS = 400;

/** @param {number} minutes */
const timeLeft = (minutes) => (minutes < 120 ? `${Math.floor(minutes)} min` : `${Math.floor(minutes / 60)} h`);

function showHeader() {
  const { state, live, still } = store;
  const origin = state?.source?.origin;
  if (still) write(byId("source"), still.kind, "frozen");
  else if (origin) write(byId("source"), origin, origin !== "LIVE" ? "unreal" : live ? "live" : "warning");
  else write(byId("source"), state ? "NO SOURCE" : "OFFLINE", "warning");
  write(byId("alarms"), (state?.alarms ?? []).map(sentence).join(" · "));
  if (!state) {
    for (const value of document.querySelectorAll("dd")) write(value, "–");
    return;
  }
  const { calibration, recording, model, points } = state;
  const waiting = state.case?.waiting;
  write(
    byId("case-name"),
    state.case ? `${waiting ? "Waiting: " : ""}${state.case.name || "Unnamed"}` : "None",
    waiting ? "warning" : "",
  );
  write(byId("rate"), live ? `${Math.round(state.source?.rate_hz ?? 0)} /s` : "–");
  write(byId("age"), live && !still ? `${Math.round(age())} ms` : "–");
  write(byId("model"), model.name);
  write(byId("taught"), model.taught ? `Taught${points.length ? `, ${points.length}` : ""}` : "Not taught");
  const ready = calibration.status === "ready";
  write(
    byId("calibration"),
    sentence(calibration.status === "missing" ? `needs ${calibration.missing.join(", ")}` : calibration.status),
    ready ? "" : "warning",
  );
  const recorded = recording ? (recording.lost_frames ? `● ${recording.lost_frames} lost` : "● On") : "Off";
  write(
    byId("recording"),
    `${recorded} · ${timeLeft(state.disk_minutes)} left`,
    recording?.problem ? "warning" : recording ? "recording" : "",
  );
}

let legendKey = "";

function showLegend() {
  const packet = shown();
  const labelling = store.still?.kind === "LABELLING";
  const counts = new Uint32Array(256);
  const labels = packet?.labels ?? new Uint8Array();
  for (let i = 0; i < labels.length; i++) counts[labels[i]]++;
  const all = packet?.labels ? packet.legend : [];
  const entries = labelling ? all.filter(({ label }) => label && counts[label]) : [...all.slice(1), ...all.slice(0, 1)];
  const scale = packet?.layers[store.layer]?.scale;
  const key = JSON.stringify([entries, store.palette, scale]);
  if (key !== legendKey) {
    legendKey = key;
    const items = scale
      ? scale.map(({ colour, caption }) => make("li", "", swatch(colour), caption))
      : entries.map(({ label, name, colours }) =>
          make("li", "", swatch(colours[store.palette], label === 255), sentence(name), make("b", "")),
        );
    byId("legend").replaceChildren(...items);
  }
  for (const [i, figure] of [...byId("legend").querySelectorAll("b")].entries())
    write(figure, percent(counts[entries[i].label] / labels.length));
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
