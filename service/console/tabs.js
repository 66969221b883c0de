import { byId, make, sentence } from "./dom.js";
import { store, update, watch } from "./store.js";

/**
 * Adds a tab, and returns its panel: the page's own `#panel-…`, or else a new, empty one.
 * @param {string} tab
 * @param {string} [before] The tab that it goes in front of.
 */
export function addTab(tab, before) {
  const button = Object.assign(make("button", "", sentence(tab)), { id: `tab-${tab}`, role: "tab" });
  const panel = byId(`panel-${tab}`) ?? byId("panels").appendChild(make("section", ""));
  Object.assign(panel, { id: `panel-${tab}`, role: "tabpanel", ariaLabel: sentence(tab) });
  // Choosing the open tab folds its panel away, which leaves more room for the map.
  button.addEventListener("click", () => update({ tab: store.tab === tab ? "" : tab }));
  byId("tabs").insertBefore(button, before ? byId(`tab-${before}`) : null);
  watch(
    () => [store.tab === tab],
    () => {
      button.ariaSelected = String(tab === store.tab);
      panel.hidden = tab !== store.tab;
    },
  );
  return panel;
}

// In the order of a case.
for (const tab of ["case", "calibrate", "model", "teach", "inspect", "view", "review"]) addTab(tab);

watch(
  () => [store.tab],
  () => update({ cursor: null }),
);

watch(
  () => [store.state?.calibration.status, store.state?.case?.waiting],
  () => {
    byId("tab-calibrate").dataset.needed = String(Boolean(store.state) && store.state?.calibration.status !== "ready");
    byId("tab-case").dataset.needed = String(Boolean(store.state?.case?.waiting));
  },
);
