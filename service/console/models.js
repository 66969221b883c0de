import { call } from "./api.js";
import { attempt, byId, make, onClick, percent, press } from "./dom.js";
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
    onClick(card, async () => {
      await call("PUT", "model", { name: model.name });
      if (store.state?.case) update({ tab: "teach" });
    });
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
