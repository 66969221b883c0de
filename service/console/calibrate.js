import { call, changeState, Refusal } from "./api.js";
import { drawHistogram } from "./charts.js";
import { byId, clock, confirmed, dayAndClock, field, onClick, percent, sentence, toast, write } from "./dom.js";
import { store, update, watch } from "./store.js";

const POLL_MS = 400;
const HOW = { dark: "Cover the lens.", white: "Hold the white target where the brain will be, under the same light." };

async function poll() {
  const exposure =
    store.tab === "calibrate" && store.live ? await call("GET", "camera/exposure").catch(() => null) : null;
  drawHistogram(/** @type {HTMLCanvasElement} */ (byId("histogram")), exposure?.histogram ?? []);
  const microseconds = exposure?.settings.exposure_us;
  field("set-exposure").disabled = !microseconds || store.state?.source?.origin === "REPLAY";
  const now = microseconds
    ? `Now ${(microseconds / 1000).toFixed(1)} ms, ${percent(exposure.saturated)} saturated.`
    : "";
  write(byId("exposure-note"), `Fill the view with the white target. ${now}`);
  setTimeout(poll, POLL_MS);
}
poll();

onClick(byId("set-exposure"), async () => {
  const question = "A new exposure stops the map until you take a new dark and white. Is the white target in view?";
  if (store.state?.calibration.status === "ready" && !(await confirmed(question, "Change exposure"))) return;
  toast("finding the exposure; hold still");
  const settings = await call("POST", "camera/exposure");
  toast(`exposure set to ${(settings.exposure_us / 1000).toFixed(1)} ms; now take the dark`);
});

onClick(byId("go-back"), async () => {
  await changeState("POST", "camera/restore");
  toast("back at the earlier exposure and references");
});

watch(
  () => [store.state?.calibration.can_go_back],
  () => {
    byId("go-back").hidden = !store.state?.calibration.can_go_back;
  },
);

/** @param {"dark" | "white"} kind */
async function take(kind) {
  /** @param {string} id */
  const number = (id) => (field(id).value ? field(id).valueAsNumber : null);
  toast(`taking the ${kind}; hold still`);
  try {
    await call(
      "POST",
      `references/${kind}`,
      kind === "white" ? { distance_cm: number("distance"), angle_deg: number("angle") } : {},
    );
  } catch (error) {
    if (!(error instanceof Refusal && error.code === "reference-doubted")) throw error;
    if (!(await confirmed(`${sentence(error.message)}. Use it anyway?`, "Use it"))) return;
    await call("POST", `references/${kind}/confirm`);
  }
  await saved(kind);
}

/** @param {"dark" | "white"} kind */
async function saved(kind) {
  toast(`${kind} saved`);
  const { calibration } = await call("GET", "state");
  if (kind === "white" && calibration.status === "ready" && store.tab === "calibrate") update({ tab: "model" });
}

/** @param {OfferedReference} offer */
function origin({ conditions, doubt, case: name, case_started: started }) {
  const taken = conditions.taken ? `Taken ${dayAndClock(conditions.taken)}` : "Loaded from a file";
  return `${taken}${started ? `, used in ${name || "the case"} of ${dayAndClock(started)}` : ""}. ${sentence(doubt)}.`;
}

for (const kind of /** @type {const} */ (["dark", "white"])) {
  onClick(byId(`take-${kind}`), () => take(kind));
  onClick(byId(`confirm-${kind}`), async () => {
    await call("POST", `references/${kind}/confirm`);
    await saved(kind);
  });

  watch(
    () => [JSON.stringify(store.state?.calibration)],
    () => {
      const { status, unconfirmed, [kind]: conditions } = store.state?.calibration ?? {};
      const offer = unconfirmed?.[kind];
      const needed = !conditions || status === "mismatched" || (kind === "white" && status === "light changed");
      byId(`take-${kind}`).dataset.needed = String(needed);
      byId(`confirm-${kind}`).hidden = !offer;
      const taken = needed ? "" : conditions?.taken ? `Taken at ${clock(conditions.taken)}.` : "One is loaded.";
      write(byId(`${kind}-note`), offer ? origin(offer) : `${HOW[kind]} ${taken}`, offer ? "warning" : "");
    },
  );
}
