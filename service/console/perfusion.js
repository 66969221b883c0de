// The change in perfusion: one press for the baseline, the two views, and curves for up to four tapped regions.

import { call, changeState, request } from "./api.js";
import { drawCurves } from "./charts.js";
import { attempt, clock, confirmed, make, makeButton, press, sentence, write } from "./dom.js";
import { aboutFrozen } from "./frozen.js";
import "./stage.js";
import { shown, store, update, watch } from "./store.js";
import { addTab } from "./tabs.js";
import { tapListeners } from "./viewport.js";

const SATURATION = "saturation-change";
const BLOOD = "blood-change";
const POLL_MS = 500;
const REGION_SIDE = 12;
// Apart from the scale's blue and orange. Each also has its number, and its own dashes.
const REGIONS = [
  { colour: "#ffffff", dashes: [] },
  { colour: "#f0e442", dashes: [9, 4] },
  { colour: "#ee8fd0", dashes: [3, 3] },
  { colour: "#35d6a4", dashes: [10, 3, 2, 3] },
];

const perfusion = () => store.state?.perfusion ?? null;
const inView = () => [SATURATION, BLOOD].includes(store.layer);

async function setBaseline() {
  const frame = store.still?.kind === "FROZEN" ? shown()?.frame : undefined;
  if (perfusion() && !(await confirmed("Replace the baseline? Changes so far will no longer show.", "Replace"))) return;
  if (!store.state?.case) await changeState("POST", "case");
  await changeState("POST", "perfusion/baseline", { frame });
  update({ layer: inView() ? store.layer : SATURATION, overlayHidden: false, still: null });
}

async function stop() {
  if (await confirmed("Drop the baseline and its curves?", "Drop")) await changeState("DELETE", "perfusion/baseline");
}

let clipped = false;
async function clip() {
  await request("PUT", "simulator", { occlusion: clipped ? 0 : 1 });
  clipped = !clipped;
  press(clipButton, clipped);
}

const [setButton, stopButton] = [makeButton("primary control", setBaseline), makeButton("control", stop, "Stop")];
const clipButton = makeButton("control", clip, "Clip a simulated artery");
const views = Object.entries({ "": "Tissue", [SATURATION]: "Oxygen", [BLOOD]: "Blood" }).map(([layer, name]) =>
  Object.assign(
    makeButton("", () => update({ layer, overlayHidden: false }), name),
    { value: layer },
  ),
);
const [since, note, title] = [make("h2", ""), make("p", ""), make("h2", "")];
const [chart, regionList] = [make("canvas", ""), make("div", "")];
Object.assign(chart, { id: "curves", ariaLabel: "Each region's change over time" });
[note.id, regionList.id] = ["perfusion-note", "regions"];
const viewRow = make("div", "row", ...views);
const curveGroup = make("div", "group grow", title, make("div", "curves", chart, regionList));
addTab("perfusion", "view").append(
  make("div", "group", since, make("div", "row", setButton, stopButton, viewRow, clipButton), note),
  curveGroup,
);

const overlays = [...document.querySelectorAll(".layers")].map((layers) => layers.appendChild(make("div", "regions")));
const notes = [...document.querySelectorAll(".pane")].map((pane) => pane.appendChild(make("span", "unknown-change")));

tapListeners.push((place, { frame }) => {
  if (store.tab === "perfusion" && !store.reviewing)
    attempt(() => changeState("POST", "perfusion/regions", { ...place, frame }));
});

const regionNumbers = () => perfusion()?.regions.map(({ number }) => number) ?? [];
/** @type {() => Perfusion | null} */
const frozen = aboutFrozen("perfusion", () => [regionNumbers().join(), perfusion()?.baseline_taken]);
/** Of the frame on the stage. */
const onStage = () => (store.still ? frozen() : store.live?.labels ? perfusion() : null);

watch(
  () => [onStage(), store.layer, store.tab === "perfusion", store.overlayHidden],
  () => {
    const [packet, wanted] = [shown(), (inView() || store.tab === "perfusion") && !store.overlayHidden];
    const regions = (wanted && onStage()?.regions) || [];
    for (const overlay of overlays) {
      while (overlay.children.length > regions.length) overlay.lastChild?.remove();
      regions.forEach(({ number, row, column }, i) => {
        const box = /** @type {HTMLElement} */ (overlay.children[i] ?? overlay.appendChild(make("i", "")));
        const [down, across] = [100 / (packet?.rows ?? 1), 100 / (packet?.columns ?? 1)];
        box.hidden = row === null;
        box.dataset.number = String(number);
        Object.assign(box.style, {
          top: `${down * ((row ?? 0) + 0.5)}%`,
          left: `${across * ((column ?? 0) + 0.5)}%`,
          width: `${across * REGION_SIDE}%`,
          color: REGIONS[number - 1].colour,
        });
      });
    }
    const bloodless = store.layer === BLOOD && onStage()?.shows_blood === false;
    const advice = bloodless ? "blood content needs a band at 930 nm or above" : inView() && onStage()?.advice;
    for (const element of notes) write(element, advice ? sentence(advice) : "");
  },
);

/** @type {Curves | null} */
let curves = null;

/** @param {number | null | undefined} value */
const signed = (value) =>
  typeof value === "number" ? `${value < -0.5 ? "−" : value < 0.5 ? "" : "+"}${Math.abs(Math.round(value))}` : "";

function showCurves() {
  const [blood, fresh] = [store.layer === BLOOD, store.live?.labels && !perfusion()?.doubt];
  const lines = (curves?.curves ?? []).map(({ region, saturation_change, blood_change }) => ({
    ...REGIONS[region - 1],
    name: String(region),
    values: blood ? blood_change : saturation_change,
  }));
  write(title, blood ? "Change in blood content, %" : "Change in oxygen saturation, percentage points");
  drawCurves(chart, curves?.seconds ?? [], curves?.now_s ?? 0, lines);
  for (const button of regionList.querySelectorAll("button")) {
    const value = fresh ? signed(lines.find(({ name }) => name === button.value)?.values.at(-1)) : "";
    write(/** @type {HTMLElement} */ (button.children[1]), value || "–");
  }
}

async function poll() {
  const baseline = store.tab === "perfusion" && perfusion()?.baseline_taken;
  const late = setTimeout(() => {
    curves = null; // A figure must not outlast its frame.
    showCurves();
  }, 3 * POLL_MS);
  const found = baseline ? await call("GET", "perfusion/curves").catch(() => null) : null;
  clearTimeout(late);
  curves = baseline === perfusion()?.baseline_taken ? found : null;
  if (store.tab === "perfusion") showCurves();
  setTimeout(poll, POLL_MS);
}
poll();

watch(
  () => [regionNumbers().join(), perfusion()?.baseline_taken],
  () => {
    const buttons = regionNumbers().map((number) => {
      const remove = () => changeState("DELETE", `perfusion/regions/${number}`);
      const key = make("i", "", String(number));
      key.style.background = REGIONS[number - 1].colour;
      const button = makeButton("control", remove, key, make("b", "", "–"), "×");
      return Object.assign(button, { value: String(number), title: `Remove region ${number}` });
    });
    regionList.replaceChildren(...buttons);
  },
);

watch(
  () => [
    perfusion()?.baseline_taken,
    perfusion()?.advice,
    !store.live?.labels,
    store.layer,
    store.tab === "perfusion",
    store.state?.source?.origin,
  ],
  () => {
    const current = perfusion();
    write(since, current ? `Change since ${clock(current.baseline_taken)}` : "Before the clip");
    write(setButton, current ? "New baseline" : "Set baseline");
    stopButton.hidden = viewRow.hidden = curveGroup.hidden = !current;
    clipButton.hidden = !current || store.state?.source?.origin !== "SIMULATED";
    for (const button of views) press(button, button.value === store.layer);
    const help = current
      ? "Tap up to four places for curves. Grey is unchanged; black or clear is unknown."
      : "Set a baseline while the tissue is perfused and uncovered. From then on, you see where its oxygen and blood change.";
    write(note, sentence(current?.advice ?? help), current?.advice ? "warning" : "");
    if (store.tab === "perfusion") showCurves();
  },
);

// Teaching needs the tissue map.
watch(
  () => [store.tab === "teach"],
  () => store.tab === "teach" && inView() && update({ layer: "" }),
);

// Once there is no baseline, as in the next case, the tissue map returns.
const isOver = () => Boolean(store.state && !perfusion() && !store.reviewing && inView());
watch(
  () => [isOver()],
  () => isOver() && update({ layer: "" }),
);
