import { call, changeState } from "./api.js";
import { attempt, byId, confirmed, field, make, onClick, percent, press, sentence, toast } from "./dom.js";
import { untrained } from "./own-tissues.js";
import { store, update, watch } from "./store.js";

/** @param {ModelFacts} model */
function evidence({ accuracy, kind, withheld, provenance, taught }) {
  if (kind === "blank") return ["Not trained: it learns from your points alone"];
  const untaught = Object.keys(withheld);
  const shows = untaught.length ? `Undecided until taught: ${untaught.join(", ")}` : "Shows every tissue untaught";
  if (taught) return ["Taught on one patient"];
  if (typeof accuracy?.shown.overall_accuracy !== "number") return ["Not measured on unseen patients", shows];
  /** @param {string} name */
  const figure = (name) => `${percent(accuracy.shown[name] ?? 0)} (worst ${percent(accuracy.worst[name] ?? 0)})`;
  const found = accuracy.never_shown.includes("tumour") ? "never shown" : `${figure("tumour_sensitivity")} found`;
  const missed = accuracy.never_shown.includes("healthy")
    ? "healthy is never shown"
    : `${figure("tumour_shown_healthy")} shown as healthy`;
  return [
    `${accuracy.patients} unseen ${provenance.simulated ? "simulated " : ""}patients: ${percent(accuracy.shown.overall_accuracy)} right, ${percent(accuracy.shown.undecided ?? 0)} undecided`,
    typeof accuracy.shown.tumour_sensitivity === "number" ? `Tumour: ${found}; ${missed}` : "No tumour was among them",
    shows,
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
      "card control",
      make("strong", "", `${model.name} · ${model.kind}`),
      make("span", "", sentence(Object.values(model.classes).join(", "))),
      ...evidence(model).map((line) => make("span", "", line)),
    );
    card.title = Object.entries(model.withheld)
      .map(([name, why]) => `${name}: ${why}`)
      .join("\n");
    press(card, model.name === store.state?.model.name);
    onClick(card, () => choose(model));
    return card;
  });
  byId("model-list").replaceChildren(...cards);
}

onClick(byId("add-model"), () => byId("model-file").click());
byId("model-file").addEventListener("change", async () => {
  const [file] = field("model-file").files ?? [];
  if (!file) return;
  const name =
    file.name
      .replace(/\.onnx$/i, "")
      .replace(/[^A-Za-z0-9_.-]+/g, "-")
      .replace(/^[_.-]+/, "") || "model";
  byId("add-model").ariaBusy = "true";
  await attempt(async () => {
    await call("PUT", `models/${name.slice(0, 100)}`, file);
    toast(`${name} is added; tap its card to use it`);
    await showModels();
  });
  byId("add-model").ariaBusy = "false";
  field("model-file").value = "";
});

watch(
  () => [store.tab === "model", store.state?.model.name],
  () => store.tab === "model" && store.state && attempt(showModels),
);

// Without a trained model, the classes are those of the points.
watch(
  () => [store.state?.model.name, untrained() && store.state?.model.id],
  () => store.state && attempt(async () => update({ model: await call("GET", "model") })),
);
