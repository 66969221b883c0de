// The buttons that are always at hand.

import { call, fetchPacket } from "./api.js";
import { attempt, byId, confirmed, field, onClick, press, toast } from "./dom.js";
import { store, update, watch } from "./store.js";

const frozen = () => (store.still?.kind === "FROZEN" ? store.still : null);

onClick(byId("hide"), () => update({ overlayHidden: !store.overlayHidden }));

onClick(byId("freeze"), async () => {
  const { live } = store;
  if (store.still) return update({ still: null });
  if (!live?.labels) throw new Error("there is no map to freeze");
  await call("POST", "live/hold", { frame: live.frame });
  update({ still: { kind: "FROZEN", packets: [live], captions: [] } });
});

// Teaching on a frozen frame shows its effect there.
watch(
  () => [store.state?.model.id],
  () => {
    const still = frozen();
    if (!still || !store.state) return;
    attempt(async () => {
      const packet = await fetchPacket(`live/frames/${still.packets[0].frame}`).catch(() => null);
      if (frozen()?.packets[0].frame === still.packets[0].frame)
        update({ still: packet && { ...still, packets: [packet] } });
    });
  },
);

onClick(byId("snapshot"), async () => {
  await call("POST", frozen() ? `snapshots?frame=${frozen()?.packets[0].frame}` : "snapshots");
  toast("snapshot saved");
});

onClick(byId("record"), async () => {
  if (!store.state?.recording) await call("POST", "recording");
  else if (await confirmed("Stop recording?", "Stop")) await call("DELETE", "recording");
});

onClick(byId("full-screen"), () =>
  document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen(),
);

watch(
  () => [store.overlayHidden, store.still?.kind, store.mode, !store.state?.recording, store.tab],
  () => {
    press(byId("hide"), store.overlayHidden);
    press(byId("freeze"), Boolean(frozen()));
    press(byId("record"), Boolean(store.state?.recording));
    field("hide").disabled = store.mode === "beside" && store.still?.kind !== "LABELLING";
    field("freeze").disabled = field("snapshot").disabled = store.tab === "review";
  },
);
