import { call, changeState, Refusal } from "./api.js";
import { snapshotButton } from "./archive.js";
import {
  attempt,
  byId,
  confirmed,
  dayAndClock,
  field,
  make,
  onClick,
  press,
  sentence,
  withdrawQuestion,
  write,
} from "./dom.js";
import { store, update, watch } from "./store.js";

const SHOWN_SNAPSHOTS = 8;

byId("case-start").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(async () => {
    await changeState("POST", "case", { name: field("new-case").value });
    field("new-case").value = "";
    update({ tab: store.state?.source?.origin === "REPLAY" ? "model" : "calibrate" });
  });
});

export async function resume() {
  try {
    await changeState("POST", "case/resume");
  } catch (error) {
    if (!(error instanceof Refusal && error.code === "model-gone")) throw error;
    const model = store.state?.model.name;
    const question = `This case used ${store.state?.case?.model}, which is gone. Resume it with ${model}? Others are under Model.`;
    if (await confirmed(question, `Resume with ${model}`)) await changeState("POST", "case/resume", { model });
  }
}

onClick(byId("end"), async () => {
  if (await confirmed("End this case? Its teaching is dropped.", "End case")) await changeState("DELETE", "case");
});

onClick(byId("use-source"), () => changeState("PUT", "source", { use: "source" }));
onClick(byId("use-fallback"), async () => {
  if (await confirmed("Show recorded files instead of the patient?", "Replay"))
    await changeState("PUT", "source", { use: "fallback" });
});

watch(
  () => [
    !store.state,
    store.caseId,
    store.state?.case?.waiting,
    store.state?.source?.origin,
    store.state?.damaged.join(),
  ],
  () => {
    const { state } = store;
    const current = state?.case;
    byId("case-start").hidden = store.caseId !== "none";
    byId("case-open").hidden = !current;
    byId("snapshots").hidden = !current || current.waiting;
    byId("fallback").hidden = !state?.has_fallback;
    byId("damage").hidden = !state?.damaged.length;
    byId("damaged").replaceChildren(...(state?.damaged ?? []).map((item) => make("p", "", item)));
    press(byId("use-fallback"), state?.source?.origin === "REPLAY");
    if (!current) return;
    write(byId("case-since"), `${current.waiting ? "Waiting. Started" : "Open since"} ${dayAndClock(current.started)}`);
    write(
      byId("case-note"),
      current.waiting
        ? `${sentence(current.waiting_because ?? "")}. If this is another patient, end the case.`
        : "Ending drops the teaching and clears all screens. Files stay.",
    );
  },
);

// What belonged to the last patient goes. The tab, and what is open from the archive, are the user's own choice.
watch(
  () => [store.caseId, Boolean(store.state?.case?.waiting)],
  () => {
    if (!store.state) return;
    withdrawQuestion();
    if (store.still?.kind === "FROZEN") update({ still: null, cursor: null });
  },
);

async function showSnapshots() {
  /** @type {CaseContents | null} */
  const contents = store.state?.case && store.tab === "case" ? await call("GET", `cases/${store.caseId}`) : null;
  const buttons = contents?.snapshots
    .slice(-SHOWN_SNAPSHOTS)
    .reverse()
    .map((snapshot) => snapshotButton(contents, snapshot));
  byId("snapshot-list").replaceChildren(...(buttons ?? []));
}

watch(
  () => [store.tab === "case", store.caseId, store.state?.last_snapshot],
  () => attempt(showSnapshots),
);
