import { call, changeState } from "./api.js";
import { attempt, byId, confirmed, make, onClick, percent, press } from "./dom.js";
import { store, update, watch } from "./store.js";

/** @param {ModelFacts} model */
function evidence({ accuracy, shows_healthy, provenance }) {
  const healthy = shows_healthy ? "Shows healthy tissue" : "Shows healthy tissue only once taught";
  if (!accuracy) return ["Not measured on unseen patients", healthy];
  const {
    overall_accuracy: right,
    undecided,
    tumour_sensitivity: found,
    tumour_shown_healthy: missed,
  } = accuracy.shown;
  return [
    `${accuracy.patients} unseen ${provenance.simulated ? "simulated " : ""}patients: ${percent(right ?? 0)} right, ${percent(undecided ?? 0)} undecided`,
    typeof found === "number"
      ? `Tumour: ${percent(found)} found, ${percent(missed ?? 0)} shown as healthy`
      : "No tumour was among them",
    healthy,
  ];
}

/** @param {ModelFacts} model */
async function choose({ name, taught }) {
  const current = store.state?.case;
  if (taught && !current) throw new Error(`${name} was taught on one patient; start that patient’s case first`);
  if (
    taught &&
    !(await confirmed(
      `${name} was taught on one patient, and is wrong on any other. Is this that patient?`,
      "Same patient",
    ))
  )
    return;
  if (!current?.waiting) await call("PUT", "model", { name });
  else if (
    await confirmed(
      `The waiting case uses ${current.model}. If this is the same patient, resume it with ${name}?`,
      `Resume with ${name}`,
    )
  )
    await changeState("POST", "case/resume", { model: name });
  else return;
  if (current && !taught) update({ tab: "teach" });
}

async function showModels() {
  /** @type {ModelFacts[]} */
  const models = await call("GET", "models");
  const cards = models.map((model) => {
    const card = make(
      "button",
      "card",
      make("strong", "", `${model.name} · ${model.kind}`),
      ...evidence(model).map((line) => make("span", "", line)),
    );
    press(card, model.name === store.state?.model.name);
    onClick(card, () => choose(model));
    return card;
  });
  byId("model-list").replaceChildren(...cards);
}

watch(
  () => [store.tab === "model", store.state?.model.name],
  () => store.tab === "model" && store.state && attempt(showModels),
);

watch(
  () => [store.state?.model.name],
  () => store.state && attempt(async () => update({ model: await call("GET", "model") })),
);
