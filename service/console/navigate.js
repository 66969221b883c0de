// The page for registering the camera, measuring the surface, loading the plan, and checking the result.

import { call, request } from "./api.js";
import { ask, attempt, byId, make, onClick, press, sentence, toast, write } from "./dom.js";
import { navigation } from "./navigation-feed.js";
import { depthText, pointerText } from "./navigation-marks.js";
import { store, update, watch } from "./store.js";
import { addTab } from "./tabs.js";
import { TissuePicker } from "./tissues.js";
import { tapListeners } from "./viewport.js";

const MIN_PAIRS = 4;
const GOOD_PAIRS = 8;
// Shares of the picture's rows and columns.
const DEMO_PLACES = [
  [0.2, 0.28],
  [0.15, 0.55],
  [0.27, 0.76],
  [0.62, 0.8],
  [0.84, 0.6],
  [0.78, 0.3],
  [0.5, 0.2],
  [0.48, 0.5],
];

document.head.append(Object.assign(make("link", ""), { rel: "stylesheet", href: "console/navigate.css" }));

let addingPairs = false;
/** @type {number | null} */
let badPair = null;

/** @param {string} id @param {string} text @param {() => unknown} action */
function button(id, text, action) {
  const element = Object.assign(make("button", "control", text), { id, type: "button" });
  onClick(element, action);
  return element;
}

/** @param {string} id @param {string} text @param {(file: File) => Promise<unknown>} send */
function fileButton(id, text, send) {
  const input = Object.assign(make("input", ""), { type: "file" });
  input.addEventListener("change", async () => {
    const [file] = input.files ?? [];
    if (file) await attempt(() => send(file));
    input.value = "";
  });
  return button(id, text, () => input.click());
}

/** @param {string} title @param {string} id @param {HTMLElement[]} controls */
const group = (title, id, ...controls) =>
  make(
    "div",
    "group grow",
    make("h2", "", title),
    make("div", "row", ...controls),
    Object.assign(make("p", ""), { id }),
  );

/** @param {string} question @param {string} yes @param {string} path */
const confirmedDelete = (question, yes, path) => async () => {
  if ((await ask(question, yes)) !== null) await request("DELETE", path);
};

/** @param {boolean} adding */
function setAddingPairs(adding) {
  addingPairs = adding;
  update({});
}

/** @param {Place} place @param {number} [frame] */
async function addPair(place, frame) {
  await request("POST", "registration/pairs", { ...place, frame });
  if (navigation.overview?.simulated) await request("POST", "simulator/pointer", { move: "touch", ...place });
}

async function register() {
  try {
    await request("PUT", "registration/pairs");
  } catch (error) {
    badPair = Number(/^pair (\d+) /.exec(error instanceof Error ? error.message : "")?.[1]) || null;
    throw error;
  } finally {
    update({});
  }
  await request("DELETE", "registration/pairs");
  setAddingPairs(false);
  toast("registered");
}

async function removePair() {
  await request("DELETE", `registration/pairs?number=${badPair ?? navigation.overview?.pairs.length}`);
  badPair = null;
}

async function startSweep() {
  await request("POST", "registration/sweep");
  if (!navigation.overview?.simulated) return;
  await request("POST", "simulator/pointer", { move: "sweep" });
  await finishSweep();
}

async function finishSweep() {
  await request("PUT", "registration/sweep");
  toast("the surface is updated");
}

async function demonstrate() {
  const { rows, columns } = store.live ?? { rows: 0, columns: 0 };
  await request("DELETE", "registration/pairs");
  setAddingPairs(true);
  for (const [down, across] of DEMO_PLACES) {
    await addPair({ row: Math.round(down * rows), column: Math.round(across * columns) });
  }
  await register();
  await startSweep();
  await request("PUT", "plan", await (await request("GET", "simulator/plan")).blob());
  toast("now tap a place, and the simulated pointer goes there");
}

const system = Object.assign(make("select", ""), { id: "surface-system", ariaLabel: "The file's coordinates" });
system.append(new Option("As stated", ""), new Option("LPS"), new Option("RAS"));

addTab("navigate", "inspect").append(
  group(
    "1 · Register",
    "pairs-note",
    button("add-pairs", "Add pairs", () => setAddingPairs(!addingPairs)),
    button("remove-pair", "Undo", removePair),
    button("register", "Register", register),
    button("unregister", "Drop", confirmedDelete("Drop the registration?", "Drop", "registration")),
  ),
  group(
    "2 · Surface",
    "surface-note",
    button("start-sweep", "Sweep", startSweep),
    button("finish-sweep", "Finish", finishSweep),
    button("cancel-sweep", "Cancel", () => request("DELETE", "registration/sweep")),
    fileButton("load-surface", "File…", (file) =>
      request("PUT", `registration/surface${system.value && `?system=${system.value}`}`, file),
    ),
    system,
    button("forget-surface", "Forget", confirmedDelete("Forget the surface?", "Forget", "registration/surface")),
  ),
  group(
    "3 · Plan",
    "plan-note",
    fileButton("load-plan", "File…", (file) => request("PUT", "plan", file)),
    button("remove-plan", "Remove", () => request("DELETE", "plan")),
  ),
  make(
    "div",
    "group grow",
    make("h2", "", "4 · Check"),
    make(
      "div",
      "row",
      button("demonstrate", "Demonstrate", demonstrate),
      Object.assign(make("strong", ""), { id: "error-figure" }),
    ),
    Object.assign(make("p", ""), { id: "check-note" }),
  ),
);

tapListeners.push((place, { frame }) => {
  if (store.tab !== "navigate" || store.still?.kind === "REVIEW") return;
  if (addingPairs) attempt(() => addPair(place, frame));
  else if (navigation.overview?.simulated)
    attempt(() => request("POST", "simulator/pointer", { move: "touch", ...place }));
});

/** @param {Overview} overview */
function pairsAdvice({ pairs, pointer, simulated, registration, reason }) {
  const touched = pairs.filter((pair) => pair.touched).length;
  if (badPair) return `Pair ${badPair} does not fit the others.`;
  if (touched < pairs.length) {
    return `Rest the pointer on place ${pairs.length}.${pointer || simulated ? "" : " The tracker does not see it."}`;
  }
  if (addingPairs || touched)
    return `${touched} of about ${GOOD_PAIRS} pairs. Tap a place: spread them out, high and low.`;
  if (!registration) return `${sentence(reason ?? "")}.`;
  return registration.tracked ? "Registered. The tracker follows the camera." : "Registered. Keep the camera still.";
}

/** @param {Overview} overview */
function planAdvice({ plan, registration }) {
  if (!plan) return "The tumour’s mask from the MRI. It never changes the map.";
  const place = plan.depth_mm === null ? "not under the visible surface" : depthText(plan.depth_mm);
  return `${plan.volume_ml.toFixed(1)} ml${registration ? `, ${place}` : ""}. The brain may have shifted since the scan.`;
}

watch(
  () => [navigation.overview, addingPairs, badPair],
  () => {
    const { overview } = navigation;
    const { registration, sweep, pairs = [], pointer } = overview ?? {};
    const shown = {
      "remove-pair": pairs.length,
      register: pairs.filter((pair) => pair.touched).length >= MIN_PAIRS,
      unregister: overview?.has_camera && !pairs.length,
      "start-sweep": registration && !sweep,
      "finish-sweep": sweep && !overview?.simulated,
      "cancel-sweep": sweep && !overview?.simulated,
      "load-surface": !sweep,
      "surface-system": !sweep,
      "forget-surface": overview?.has_surface && !sweep,
      "remove-plan": overview?.plan,
      demonstrate: overview?.simulated && !overview.has_camera,
    };
    for (const [id, wanted] of Object.entries(shown)) byId(id).hidden = !wanted;
    press(byId("add-pairs"), addingPairs);
    write(byId("remove-pair"), badPair ? `Remove ${badPair}` : "Undo");
    write(byId("pairs-note"), overview ? pairsAdvice(overview) : "", badPair ? "warning" : "");
    const guessed = ["plane", "fitted"].includes(registration?.surface_kind ?? "");
    const surface = sweep
      ? `${sweep.points} points. Stroke the tissue in lines a few millimetres apart.`
      : (registration?.surface ?? "A mesh, a point cloud or a brain mask; or sweep once registered.");
    write(byId("surface-note"), surface, guessed && !sweep ? "warning" : "");
    write(byId("plan-note"), overview ? planAdvice(overview) : "");
    const errors = registration?.accuracy;
    write(
      byId("error-figure"),
      errors ? `Expected error ${errors.error_mm.toFixed(1)} mm; 95% bound ${errors.error_bound_mm.toFixed(1)} mm` : "",
    );
    const check = pointer && registration ? pointerText(pointer) : "Touch a vessel’s fork: the ring should lie on it.";
    write(byId("check-note"), registration ? check : "The mean error to expect is shown here.");
  },
);

// A mode chosen earlier must not turn a stray tap into a pair.
watch(
  () => [store.tab, store.caseId],
  () => {
    [addingPairs, badPair] = [false, null];
  },
);

// A sterile surgeon rests the pointer on a place and names its tissue; whoever is at the screen taps that.
const tissues = make("div", "row scroll");
const byPointer = make("div", "group", make("h2", "", "Where the pointer last rested"), tissues);
byPointer.id = "teach-by-pointer";
byId("panel-teach").append(byPointer);
const picker = new TissuePicker(tissues, () => {
  const tissue = picker.chosen;
  picker.chosen = null;
  picker.offer(store.model?.legend ?? []);
  attempt(() => call("POST", "teaching/pointer", { tissue }));
});

watch(
  () => [store.model, store.palette, store.state?.registered],
  () => {
    picker.offer(store.model?.legend ?? []);
    byPointer.hidden = !store.state?.registered;
  },
);
