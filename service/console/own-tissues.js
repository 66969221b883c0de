// The tissues that can be taught. A trained model has its own; without one, any name will do.

import { call } from "./api.js";
import { attempt, byId, field } from "./dom.js";
import { store, update, watch } from "./store.js";

/** @type {Rgb} */
const UNTAUGHT_COLOUR = [235, 235, 235];

/** The brain's tissues, which the blank model suggests. @type {string[]} */
let suggested = [];
/** The roles of the names that were typed on this screen. @type {Map<string, string>} */
export const ownRoles = new Map();

export const untrained = () => ["blank", "from-points"].includes(store.state?.model.kind ?? "");

export function teachable() {
  const known = store.model?.legend ?? [];
  if (!untrained()) return known;
  const colours = { accessible: UNTAUGHT_COLOUR, paper: UNTAUGHT_COLOUR };
  const offered = [...suggested, ...ownRoles.keys()].map((name) => ({ label: -1, name, colours }));
  // A name keeps its first place, and takes the colour that the map gives it.
  return [...new Map([...offered, ...known].map((entry) => [entry.name, entry])).values()];
}

/** @type {((name: string) => void)[]} */
export const namingListeners = [];

byId("own-tissue").addEventListener("submit", (event) => {
  event.preventDefault();
  const name = field("own-name").value.trim().toLowerCase().replace(/\s+/g, " ");
  if (!name) return;
  if (!teachable().some((entry) => entry.name === name)) ownRoles.set(name, field("own-role").value);
  field("own-name").value = "";
  for (const listener of namingListeners) listener(name);
});

watch(
  () => [untrained()],
  () => {
    byId("own-tissue").hidden = !untrained();
    if (untrained())
      attempt(async () => {
        /** @type {ModelFacts[]} */
        const models = await call("GET", "models");
        suggested = Object.values(models.find(({ kind }) => kind === "blank")?.classes ?? {});
        update({});
      });
  },
);
