import { byId, make, sentence } from "./dom.js";
import { store, update, watch } from "./store.js";

// In the order of a case.
const TABS = ["case", "calibrate", "model", "teach", "inspect", "view", "review"];

for (const tab of TABS) {
  const button = make("button", "", sentence(tab));
  Object.assign(button, { id: `tab-${tab}`, role: "tab" });
  // Choosing the open tab folds its panel away, which leaves more room for the map.
  button.addEventListener("click", () => update({ tab: store.tab === tab ? "" : tab }));
  byId("tabs").append(button);
}

watch(
  () => [store.tab],
  () => {
    for (const tab of TABS) {
      byId(`tab-${tab}`).ariaSelected = String(tab === store.tab);
      byId(`panel-${tab}`).hidden = tab !== store.tab;
    }
    update({ cursor: null });
  },
);

watch(
  () => [store.state?.calibration.status, store.state?.case?.waiting],
  () => {
    byId("tab-calibrate").dataset.needed = String(Boolean(store.state) && store.state?.calibration.status !== "ready");
    byId("tab-case").dataset.needed = String(Boolean(store.state?.case?.waiting));
  },
);
