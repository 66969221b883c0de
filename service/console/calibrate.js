import { call, request } from "./api.js";
import { drawHistogram } from "./charts.js";
import { byId, clock, field, onClick, percent, toast, write } from "./dom.js";
import { store, update, watch } from "./store.js";

const POLL_MS = 400;
const EXPOSURE_ATTEMPTS = 6;
const HOW = { dark: "Cover the lens.", white: "Hold the white target where the brain will be, under the same light." };
const simulated = () => store.state?.source?.origin === "SIMULATED";
/** @param {number} milliseconds */
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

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
  if (simulated()) await request("PUT", "simulator", { view: "white" });
  try {
    for (let attempt = 0; attempt < EXPOSURE_ATTEMPTS; attempt++) {
      await pause(store.state?.stale_ms ?? 0);
      const advice = await call("GET", "camera/exposure");
      const settings = await call("PATCH", "camera", { exposure_us: advice.suggested_exposure_us });
      if (advice.suggestion_is_final)
        return toast(`exposure set to ${(settings.exposure_us / 1000).toFixed(1)} ms; now take the dark`);
    }
    throw new Error("no exposure suits this view; check the light and the target");
  } finally {
    if (simulated()) await request("PUT", "simulator", { view: "scene" });
  }
});

for (const kind of /** @type {const} */ (["dark", "white"])) {
  onClick(byId(`take-${kind}`), async () => {
    toast(`taking the ${kind}; hold still`);
    /** @param {string} id */
    const number = (id) => (field(id).value ? field(id).valueAsNumber : null);
    await call(
      "POST",
      `references/${kind}`,
      kind === "white" ? { distance_cm: number("distance"), angle_deg: number("angle") } : {},
    );
    toast(`${kind} saved`);
    const { calibration } = await call("GET", "state");
    if (kind === "white" && calibration.status === "ready" && store.tab === "calibrate") update({ tab: "model" });
  });
  watch(
    () => [store.state?.calibration[kind]?.taken, store.state?.calibration.status],
    () => {
      const { status, [kind]: conditions } = store.state?.calibration ?? {};
      const needed = !conditions || status === "mismatched" || (kind === "white" && status === "light changed");
      byId(`take-${kind}`).dataset.needed = String(needed);
      write(
        byId(`${kind}-note`),
        `${HOW[kind]} ${needed ? "" : conditions?.taken ? `Taken at ${clock(conditions.taken)}.` : "One is loaded."}`,
      );
    },
  );
}
