// The one next step that the map is waiting for, offered whichever tab is open.

import { resume } from "./case.js";
import { byId, onClick, write } from "./dom.js";
import { untrained } from "./own-tissues.js";
import { store, update, watch } from "./store.js";
import { startTeaching } from "./teach.js";

/** @returns {{text: string, button: string, action: () => unknown} | null} */
function nextStep() {
  const { case: current, calibration } = store.state ?? {};
  if (current?.waiting || current?.will_wait)
    return {
      text: `Is this still ${current.name || "the same patient"}?`,
      button: "Same patient: resume",
      action: resume,
    };
  if (store.reviewing && store.tab !== "review")
    return {
      text: "This is from the archive.",
      button: "Back to the live map",
      action: () => update({ reviewing: false, still: null }),
    };
  if (store.tab === "calibrate" || store.still || store.reviewing || store.access !== "control") return null;
  if (calibration && calibration.status !== "ready")
    return {
      text: "There is no map until the camera is calibrated.",
      button: "Go to calibration",
      action: () => update({ tab: "calibrate" }),
    };
  if (store.tab === "perfusion" || store.layer) return null; // They need no teaching.
  if (store.tab !== "teach" && store.state?.live && !store.state?.model.taught && !store.state?.model.shows_healthy)
    return {
      text: untrained()
        ? "There is no trained model. The map stays grey until two tissues are taught."
        : "Grey tissue is undecided until the model has been taught.",
      button: "Teach this patient",
      action: startTeaching,
    };
  return null;
}

onClick(byId("prompt-action"), () => nextStep()?.action());

watch(
  () => [nextStep()?.text],
  () => {
    const step = nextStep();
    byId("prompt").hidden = !step;
    write(byId("prompt-text"), step?.text ?? "");
    write(byId("prompt-action"), step?.button ?? "");
  },
);
