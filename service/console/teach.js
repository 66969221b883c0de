import { call, changeState } from "./api.js";
import { attempt, byId, confirmed, field, onClick, sentence, write } from "./dom.js";
import "./compare.js";
import { namingListeners, ownRoles, teachable, untrained } from "./own-tissues.js";
import { tracking } from "./points.js";
import { store, update, watch } from "./store.js";
import { TissuePicker } from "./tissues.js";
import { tapListeners } from "./viewport.js";

const picker = new TissuePicker(byId("teach-tissues"));

/** While leading a newcomer: the tissues that are still to be asked for. @type {string[]} */
let toAskFor = [];

/** One tap leads here. It then asks for healthy tissue and for tumour, one point each. */
export async function startTeaching() {
  if (!store.state?.case) await changeState("POST", "case");
  update({ tab: "teach" });
  toAskFor = ["healthy", "tumour"];
  askForNext();
}

function askForNext() {
  picker.chosen = toAskFor[0] ?? null;
  showPanel();
}

tapListeners.push((place, { frame }) => {
  if (store.tab !== "teach") return;
  attempt(async () => {
    const tissue = picker.chosen;
    if (!tissue) throw new Error("pick a tissue first");
    await call("POST", "teaching/points", { frame, points: [{ ...place, tissue, role: ownRoles.get(tissue) }] });
    if (toAskFor[0] !== tissue) return;
    toAskFor.shift();
    askForNext();
  });
});

namingListeners.push((name) => {
  picker.chosen = name;
  showPanel();
});

onClick(byId("undo"), () => call("DELETE", "teaching/points/last"));
onClick(byId("clear"), async () => {
  if (await confirmed("Clear all taught points?", "Clear")) await call("DELETE", "teaching/points");
});

const WHY_ASIDE = { covered: "covered or resected", changed: "changed, as by blood", lost: "not in view" };

function setAside() {
  const counts = Object.entries(WHY_ASIDE).flatMap(([state, why]) => {
    const count = tracking()?.points.filter((point) => point.state === state).length;
    return count ? [`${count} ${why}`] : [];
  });
  return counts.length ? `Dashed points are set aside until their tissue shows again: ${counts.join("; ")}.` : "";
}

/** @param {TaughtPoint[]} points */
function advice(points) {
  const taught = new Set(points.map(({ tissue }) => tissue));
  if (!store.state?.case || store.state.case.waiting) return "Teaching belongs to a case. Start or resume one first.";
  if (toAskFor[0] === picker.chosen) return `Now tap a place that you know is ${picker.chosen}.`;
  if (setAside()) return setAside();
  if (untrained()) {
    const [why] = store.state.model.taught ? Object.values(store.model?.withheld ?? {}) : [];
    if (taught.size < 2) return "There is no trained model, so teach two tissues or more.";
    return why ? `${sentence(why)}.` : "Teach every tissue in view: three points each, far apart.";
  }
  if (taught.has("healthy") && !taught.has("tumour"))
    return "With no tumour taught, only tissue very like your points is shown as healthy.";
  if (!taught.has("healthy") && !store.state.model.shows_healthy)
    return "Healthy tissue stays undecided until you teach it.";
  return "Three points per tissue, far apart, work best.";
}

// A tissue picked earlier must not turn a stray tap into a lesson.
watch(
  () => [store.tab],
  () => {
    picker.chosen = null;
    toAskFor = [];
  },
);

function showPanel() {
  const points = store.state?.points ?? [];
  picker.offer(teachable(), (name) => {
    const count = points.filter(({ tissue }) => tissue === name).length;
    return count ? ` · ${count}` : "";
  });
  field("undo").disabled = field("clear").disabled = !points.length;
  const doubted = points.findLast(({ warning }) => warning);
  write(
    byId("teach-note"),
    doubted ? `The ringed ${doubted.tissue} point ${doubted.warning}.` : advice(points),
    doubted ? "warning" : "",
  );
}

watch(
  () => [
    store.tab,
    store.model,
    teachable().length,
    store.palette,
    JSON.stringify(store.state?.points),
    store.state?.case?.waiting,
    setAside(),
  ],
  showPanel,
);
