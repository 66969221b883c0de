// The list of cases, and what each holds.

import { call, download, image, query, request } from "./api.js";
import {
  attempt,
  byId,
  clock,
  confirmed,
  dayAndClock,
  field,
  make,
  makeButton,
  onClick,
  press,
  toast,
  write,
} from "./dom.js";
import { openLabels, openRecording, openSnapshot } from "./review.js";
import { store, watch } from "./store.js";

const PAGE = 10;
const OUTSIDE = "outside";
let offset = 0;
let chosen = "";

/** @param {CaseEntry} entry */
export const caseTitle = ({ id, name, damaged }) =>
  id === OUTSIDE ? "Outside a case" : damaged ? "Damaged case" : name || "Unnamed case";

/** @param {CaseContents} contents @param {SnapshotFacts} snapshot */
export function snapshotButton(contents, snapshot) {
  const time = timeIn(contents, snapshot.captured);
  const thumbnail = image(`snapshots/${snapshot.name}/map.png`, "");
  return makeButton("item", () => openSnapshot(caseTitle(contents), snapshot), thumbnail, `Snapshot ${time}`);
}

/** Outside a case, the day is not given by the heading. @param {CaseEntry} entry @param {string} time */
const timeIn = (entry, time) => (entry.started ? clock(time) : dayAndClock(time));

async function showCases() {
  /** @type {{total: number, cases: CaseEntry[]}} */
  const { total, cases } = await call("GET", `cases${query({ offset, limit: PAGE })}`);
  if (offset && !cases.length) return turnPage(-1);
  if (!cases.some(({ id }) => id === chosen)) chosen = (cases.find(({ id }) => id !== OUTSIDE) ?? cases[0])?.id ?? "";
  const buttons = cases.map((entry) => {
    const when = entry.started ? `${dayAndClock(entry.started)}${entry.id === store.caseId ? " · open" : ""}` : "";
    const choose = () => {
      chosen = entry.id;
      return showCases();
    };
    const button = makeButton("card", choose, make("strong", "", caseTitle(entry)), make("span", "", when));
    press(button, entry.id === chosen);
    return button;
  });
  byId("case-list").replaceChildren(...buttons);
  write(byId("case-range"), total ? `${offset + 1}–${offset + cases.length} of ${total}` : "Nothing is stored yet");
  field("newer-cases").disabled = offset === 0;
  field("older-cases").disabled = offset + PAGE >= total;
  const contents = chosen ? await call("GET", `cases/${chosen}`) : null;
  if (!contents || contents.id === chosen) showContents(contents);
}

/** @param {number} pages @returns {Promise<void>} */
function turnPage(pages) {
  offset = Math.max(offset + pages * PAGE, 0);
  return showCases();
}

/** @param {CaseContents | null} contents */
function showContents(contents) {
  if (!contents) return byId("case-contents").replaceChildren();
  const title = caseTitle(contents);
  const recordings = contents.recordings.map(({ name, started, bytes }) =>
    makeButton(
      "item",
      () => openRecording(title, name),
      `Recording ${started ? timeIn(contents, started) : name}`,
      make("small", "", bytes < 1e9 ? `${Math.ceil(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`),
    ),
  );
  const labelled = contents.labelled_frames.map(({ name, labelled_by: by, saved }) =>
    makeButton(
      "item",
      () => openLabels(title, { labelled: name }),
      `Labels by ${by}`,
      make("small", "", dayAndClock(saved)),
    ),
  );
  /** @param {string} heading @param {HTMLElement[]} items */
  const group = (heading, items) => [
    make("h2", "", heading),
    make("div", "items", ...(items.length ? items : ["None"])),
  ];
  const deletable = contents.id !== OUTSIDE && contents.id !== store.caseId;
  byId("case-contents").replaceChildren(
    make(
      "div",
      "row",
      make("h1", "grow", title),
      makeButton("", () => exportReport(contents), "Export report"),
      ...(deletable ? [makeButton("control", () => deleteCase(contents), "Delete case")] : []),
    ),
    ...group("Recordings", recordings),
    ...group(
      "Snapshots",
      contents.snapshots.map((snapshot) => snapshotButton(contents, snapshot)),
    ),
    ...group("Labelled frames", labelled),
  );
}

/** @param {CaseContents} contents */
async function exportReport({ id, started }) {
  const offsetMinutes = -new Date(started ?? Date.now()).getTimezoneOffset();
  await download(await request("GET", `cases/${id}/report?utc_offset_minutes=${offsetMinutes}`), `case-${id}.html`);
}

/** @param {CaseContents} contents */
async function deleteCase(contents) {
  const { id, started, recordings, snapshots, labelled_frames: labelled } = contents;
  /** @param {unknown[]} items @param {string} noun */
  const count = (items, noun) => `${items.length} ${noun}${items.length === 1 ? "" : "s"}`;
  const question = `Delete “${caseTitle(contents)}” of ${dayAndClock(started ?? "")}, with its ${count(recordings, "recording")}, ${count(snapshots, "snapshot")} and ${count(labelled, "labelled frame")}? This cannot be undone.`;
  if (!(await confirmed(question, "Delete for good"))) return;
  await request("DELETE", `cases/${id}`);
  toast("case deleted");
  await showCases();
}

onClick(byId("newer-cases"), () => turnPage(-1));
onClick(byId("older-cases"), () => turnPage(1));

const browsing = () => store.tab === "review" && !store.still;
watch(
  () => [browsing(), !store.state, store.caseId, store.state?.last_snapshot, store.state?.recording?.name],
  () => {
    byId("archive").hidden = !browsing();
    if (browsing() && store.state) attempt(showCases);
  },
);
