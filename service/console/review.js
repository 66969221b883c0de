import { call, fetchPacket } from "./api.js";
import { attempt, byId, field, onClick, write } from "./dom.js";
import { startLabelling } from "./label.js";
import { store, update, watch } from "./store.js";

const RECORDED = "As recorded";

/** @param {string} id @param {[string, string][]} entries Text and value. */
function offer(id, entries) {
  byId(id).replaceChildren(...entries.map(([text, value]) => new Option(text, value)));
}

async function listChoices() {
  /** @type {[{name: string}[], ModelFacts[]]} */
  const [recordings, models] = await Promise.all([call("GET", "recordings"), call("GET", "models")]);
  const names = models.map(({ name }) => /** @type {[string, string]} */ ([name, name]));
  offer("recordings", [
    ["Choose…", ""],
    ...recordings.map(({ name }) => /** @type {[string, string]} */ ([name, name])),
  ]);
  offer("first-model", [[RECORDED, ""], ...names]);
  offer("second-model", [["Nothing", ""], ...names]);
  await openRecording();
}

async function openRecording() {
  const name = field("recordings").value;
  const { frames } = name ? await call("GET", `recordings/${name}`) : { frames: 0 };
  Object.assign(field("place"), { max: Math.max(frames - 1, 0), value: 0, disabled: !frames });
  field("label-frame").disabled = !frames;
  write(byId("place-name"), name ? "No frames" : "No recording");
  update({ still: null });
  await showFrame();
}

const wanted = () => ["recordings", "place", "first-model", "second-model"].map((id) => field(id).value);
let loading = false;

/** One request at a time, always for the slider's newest position. */
async function showFrame() {
  const asked = wanted();
  const [name, place, first, second] = asked;
  if (loading || field("place").disabled) return;
  loading = true;
  try {
    const models = second ? [first, second] : [first];
    const path = `recordings/${name}/frames/${place}`;
    const packets = await Promise.all(
      models.map((model) => fetchPacket(model ? `${path}?model=${encodeURIComponent(model)}` : path)),
    );
    if (store.tab !== "review") return;
    write(byId("place-name"), `Frame ${Number(place) + 1} of ${Number(field("place").max) + 1}`);
    update({ still: { kind: "REVIEW", packets, captions: models.map((model) => model || RECORDED) } });
  } catch (error) {
    update({ still: null });
    throw error;
  } finally {
    loading = false;
  }
  if (wanted().join() !== asked.join()) await showFrame();
}

byId("recordings").addEventListener("change", () => attempt(openRecording));
for (const id of ["place", "first-model", "second-model"]) byId(id).addEventListener("input", () => attempt(showFrame));
onClick(byId("label-frame"), () => startLabelling(field("recordings").value, field("place").valueAsNumber));
onClick(byId("stop-labelling"), showFrame);

watch(
  () => [store.tab === "review"],
  () => {
    if (store.tab === "review") attempt(listChoices);
    if (store.still && (store.tab === "review" || store.still.kind !== "FROZEN")) update({ still: null });
  },
);
