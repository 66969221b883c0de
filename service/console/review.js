// What is open from the archive: a recording, a snapshot, or a frame that is being labelled.

import { call, download, fetchPacket, query, request } from "./api.js";
import { ask, attempt, byId, dayAndClock, field, makeButton, onClick, press, sentence, write } from "./dom.js";
import { isLabelling, showLabelling, startLabelling, whenLabellingCloses } from "./label.js";
import { FULL_WIDTH } from "./sharp.js";
import { store, update, watch } from "./store.js";

const RECORDED = "As recorded";
const KEEPS_REVIEW = ["view", "inspect", ""];

/** @type {{caseName: string, name: string, facts: RecordingFacts} | null} */
let recording = null;
/** @type {{caseName: string, facts: SnapshotFacts} | null} */
let snapshot = null;
/** While playing: the recording's time at the page's time 0. @type {number | null} */
let playingFrom = null;
let loading = false;

/** @param {string} caseName @param {string} name */
export async function openRecording(caseName, name) {
  /** @type {[RecordingFacts, ModelFacts[]]} */
  const [facts, models] = await Promise.all([call("GET", `recordings/${name}?times=true`), call("GET", "models")]);
  if (!facts.frames) throw new Error("this recording has no frames");
  for (const [id, first] of [
    ["first-model", RECORDED],
    ["second-model", "Nothing"],
  ])
    byId(id).replaceChildren(new Option(first, ""), ...models.map((model) => new Option(model.name)));
  [recording, snapshot] = [{ caseName, name, facts }, null];
  showTimeline(facts);
  field("place").value = "0";
  await showOpened();
}

/** @param {string} caseName @param {SnapshotFacts} facts */
export async function openSnapshot(caseName, facts) {
  if (isLabelling()) throw new Error("close the frame that you are labelling first");
  [recording, snapshot] = [null, { caseName, facts }];
  if (store.tab === "review") await showOpened();
  else update({ tab: "review" });
}

/** @param {string} caseName @param {FrameChoice} choice */
export async function openLabels(caseName, choice) {
  pause();
  await startLabelling(caseName, choice);
  await showOpened();
}

/** @param {RecordingFacts} facts */
function showTimeline({ frames, marks }) {
  field("place").max = String(frames - 1);
  const buttons = marks.map(({ kind, index, text }) => {
    const button = makeButton(`moment ${kind}`, () => seek(index));
    button.title = button.ariaLabel = sentence(text);
    button.style.left = `${(100 * index) / Math.max(frames - 1, 1)}%`;
    return button;
  });
  byId("moments").replaceChildren(...buttons);
}

/** @param {number} index */
function seek(index) {
  pause();
  field("place").value = String(index);
  return showOpened();
}

function pause() {
  playingFrom = null;
  press(byId("play"), false);
}

/** All that decides what the stage should show. */
const wanted = () => [
  store.reviewing && !isLabelling() && (recording ?? snapshot),
  store.band,
  ...["place", "first-model", "second-model"].map((id) => field(id).value),
];

/** One request at a time, always for the newest choice. */
async function showOpened() {
  const labelling = isLabelling();
  byId("labelling").hidden = !labelling;
  byId("playback").hidden = labelling || !recording;
  byId("snapshot-actions").hidden = labelling || !snapshot;
  byId("archive-note").hidden = labelling || Boolean(recording ?? snapshot);
  if (!store.reviewing || !(labelling || recording || snapshot)) {
    if (store.still && (store.reviewing || store.still.kind !== "FROZEN")) update({ still: null });
  } else if (labelling) await showLabelling();
  else if (!loading) {
    // The live map must never stand in for a frame that has yet to come.
    if (store.still?.kind !== "REVIEW") update({ still: stillOf([withoutMap("loading")], [""]) });
    const asked = wanted();
    loading = true;
    const still = await (recording ? loadFrame(recording) : loadSnapshot());
    loading = false;
    const now = wanted();
    if (now[0] === asked[0]) update({ still });
    if (now.some((value, i) => value !== asked[i])) await showOpened();
  }
}

/** @param {string} reason @returns {Packet} */
const withoutMap = (reason) => /** @type {any} */ ({ planes: [], layers: {}, values: {}, source: "REPLAY", reason });

/** @param {Packet[]} packets @param {string[]} captions @param {string[]} [points] @returns {Still} */
const stillOf = (packets, captions, points) => ({
  kind: "REVIEW",
  packets,
  captions,
  points,
  caseName: (recording ?? snapshot)?.caseName,
});

/** @type {typeof fetchPacket} */
const packetOrReason = (path, more) =>
  fetchPacket(path, more).catch((error) => withoutMap(`this cannot be shown: ${error.message}`));

/** @param {NonNullable<typeof recording>} opened */
async function loadFrame({ name, facts }) {
  const index = field("place").valueAsNumber;
  const models = [field("first-model").value, ...(field("second-model").value ? [field("second-model").value] : [])];
  const path = `recordings/${name}/frames/${index}`;
  const packets = await Promise.all(
    models.map((model) => packetOrReason(path, { model, ...(playingFrom === null && { width: FULL_WIDTH }) })),
  );
  const time = new Date(Date.parse(facts.started) + facts.times_ms[index]).toLocaleTimeString([], { hour12: false });
  const here = facts.marks.filter((mark) => mark.index === index).map(({ text }) => ` · ${sentence(text)}`);
  write(
    byId("place-name"),
    `Frame ${index + 1} of ${facts.frames} · ${time} · ${elapsed(facts.times_ms[index])} of ${elapsed(1000 * facts.seconds)}${here.join("")}`,
  );
  const captions = models.map(
    (model, i) => `${model || RECORDED}${packets[i].plain ? ", plain: without safeguards" : ""}`,
  );
  return stillOf(
    packets,
    captions,
    models.map((model) => `${path}/point${query({ model })}`),
  );
}

async function loadSnapshot() {
  const { name = "", captured = "" } = snapshot?.facts ?? {};
  const packet = await packetOrReason(`snapshots/${name}/packet`);
  write(byId("snapshot-name"), `Snapshot of ${dayAndClock(captured)}`);
  return stillOf([packet], [packet.plain ? "Plain map, without safeguards" : "As saved"]);
}

/** @param {number} milliseconds */
const elapsed = (milliseconds) =>
  `${Math.floor(milliseconds / 60_000)}:${String(Math.floor(milliseconds / 1000) % 60).padStart(2, "0")}`;

/** In real time: frames that cannot be fetched in time are skipped. */
async function play() {
  const times = recording?.facts.times_ms ?? [];
  const start = field("place").valueAsNumber < times.length - 1 ? field("place").valueAsNumber : 0;
  const from = times[start] - performance.now();
  playingFrom = from;
  press(byId("play"), true);
  while (playingFrom === from) {
    const due = times.findLastIndex((time) => time <= from + performance.now());
    if (due === times.length - 1) pause();
    if (due !== field("place").valueAsNumber) {
      field("place").value = String(due);
      await showOpened();
    }
    await new Promise(requestAnimationFrame);
  }
}

onClick(byId("play"), () => (playingFrom === null ? void attempt(play) : pause()));
byId("place").addEventListener("input", () => attempt(() => seek(field("place").valueAsNumber)));
for (const id of ["first-model", "second-model"]) byId(id).addEventListener("input", () => attempt(showOpened));

onClick(
  byId("label-frame"),
  () => recording && openLabels(recording.caseName, { recording: recording.name, frame: field("place").valueAsNumber }),
);
whenLabellingCloses(async () => {
  const opened = recording;
  await showOpened();
  if (!opened) return;
  opened.facts = await call("GET", `recordings/${opened.name}?times=true`);
  showTimeline(opened.facts);
});

for (const id of ["close-recording", "close-snapshot"]) {
  onClick(byId(id), () => {
    pause();
    recording = snapshot = null;
    return showOpened();
  });
}

for (const part of ["picture", "map"]) {
  onClick(byId(`download-${part}`), async () => {
    const name = snapshot?.facts.name;
    await download(await request("GET", `snapshots/${name}/${part}.png`), `${name}-${part}.png`);
  });
}

onClick(byId("download-dicom"), async () => {
  const name = snapshot?.facts.name;
  const typed = await ask("Whose is this snapshot?", "Download", [
    { placeholder: "Patient ID", required: true, maxLength: 64 },
    { placeholder: "Name, as Family^Given", maxLength: 64 },
  ]);
  if (!typed) return;
  const patient = { patient_id: typed[0], patient_name: typed[1] };
  await download(await request("POST", `snapshots/${name}/dicom`, patient), `${name}-dicom.zip`);
});

watch(
  () => [store.tab, store.band, !store.state],
  () => {
    const reviewing =
      store.tab === "review" || (store.reviewing && store.still !== null && KEEPS_REVIEW.includes(store.tab));
    if (!reviewing) pause();
    update({ reviewing });
    attempt(showOpened);
  },
);

if (isLabelling()) update({ tab: "review" });
