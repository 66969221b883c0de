import { call, request } from "./api.js";
import { ask, attempt, byId, clock, field, make, onClick, press, write } from "./dom.js";
import { store, update, watch } from "./store.js";

const SHOWN_SNAPSHOTS = 8;

byId("case-start").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(async () => {
    await call("POST", "case", { name: field("new-case").value });
    field("new-case").value = "";
    update({ tab: store.state?.source?.origin === "REPLAY" ? "model" : "calibrate" });
  });
});

onClick(byId("resume"), () => call("POST", "case/resume"));
for (const id of ["end", "end-waiting"]) {
  onClick(byId(id), async () => {
    if ((await ask("End this case? Its teaching is dropped.", "End case")) !== null) await call("DELETE", "case");
  });
}

onClick(byId("use-source"), () => call("PUT", "source", { use: "source" }));
onClick(byId("use-fallback"), async () => {
  if ((await ask("Show recorded files instead of the patient?", "Replay")) !== null)
    await call("PUT", "source", { use: "fallback" });
});

/** The last case that the server reported. Silence does not end it. @type {string | undefined} */
let known;

watch(
  () => [!store.state, store.state?.case?.id, store.state?.case?.waiting, store.state?.source?.origin],
  () => {
    const { state } = store;
    const current = state?.case;
    byId("case-start").hidden = !state || Boolean(current);
    byId("case-waiting").hidden = !current?.waiting;
    byId("case-open").hidden = byId("snapshots").hidden = !current || current.waiting;
    byId("fallback").hidden = !state?.has_fallback;
    press(byId("use-fallback"), state?.source?.origin === "REPLAY");
    if (!state) return;
    if (current) write(byId("case-since"), `Open since ${clock(current.started)}`);
    const ended = known !== undefined && known !== current?.id;
    known = current?.id;
    if (ended || current?.waiting) update({ still: null, cursor: null, corners: [], tab: "case" });
  },
);

async function showSnapshots() {
  const [list, id] = [byId("snapshot-list"), store.state?.case?.id];
  /** @type {{name: string, case: string | null, captured: string}[]} */
  const all = id && store.tab === "case" ? await call("GET", "snapshots") : [];
  const images = all
    .filter((snapshot) => snapshot.case === id)
    .slice(0, SHOWN_SNAPSHOTS)
    .map(async ({ name, captured }) => {
      const src = URL.createObjectURL(await (await request("GET", `snapshots/${name}/map.png`)).blob());
      return Object.assign(make("img", ""), {
        src,
        alt: `Snapshot at ${clock(captured)}`,
        onload: () => URL.revokeObjectURL(src),
      });
    });
  list.replaceChildren(...(await Promise.all(images)));
}

watch(
  () => [store.tab === "case", store.state?.case?.id, store.state?.last_snapshot],
  () => attempt(showSnapshots),
);
