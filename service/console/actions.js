// The buttons that are always at hand.

import { call, fetchPacket } from "./api.js";
import { byId, confirmed, field, onClick, press, toast } from "./dom.js";
import { FULL_WIDTH } from "./sharp.js";
import { store, update, watch } from "./store.js";

const frozen = () => (store.still?.kind === "FROZEN" ? store.still : null);

onClick(byId("hide"), () => update({ overlayHidden: !store.overlayHidden }));

/** @param {Packet} packet @returns {Still} */
const frozenOn = (packet) => ({
  kind: "FROZEN",
  packets: [packet],
  captions: [],
  points: [`live/point?frame=${packet.frame}`],
});

/** @param {number | undefined} frame */
const heldPacket = (frame) => fetchPacket(`live/frames/${frame}`, { width: FULL_WIDTH });

export async function freeze() {
  const { live } = store;
  if (!live) return;
  // From a fast camera the server may have kept a neighbouring frame. Then that is the one to show.
  const { frame } = await call("POST", "live/hold", { frame: live.frame });
  const packet = frame === live.frame ? live : await heldPacket(frame);
  if (!store.reviewing) update({ still: frozenOn(packet) });
}

onClick(byId("freeze"), () => (store.still ? update({ still: null }) : freeze()));

// A frozen frame shows the effect of teaching on it, and of the display's choices.
let refreshes = 0;
watch(
  () => [!store.state, store.state?.points.length, JSON.stringify(store.state?.display), store.band, store.layer],
  async () => {
    const [frame, turn] = [frozen()?.packets[0].frame, ++refreshes];
    if (frame === undefined || !store.state) return;
    const packet = await heldPacket(frame).catch(() => null);
    if (turn !== refreshes || frozen()?.packets[0].frame !== frame || !store.state) return;
    update({ still: packet && frozenOn(packet) });
    if (!packet) toast("the frozen picture is no longer kept", "warning");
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
  () => [
    store.overlayHidden,
    store.still?.kind,
    store.mode,
    !store.state?.recording,
    store.reviewing,
    !store.live?.labels,
  ],
  () => {
    press(byId("hide"), store.overlayHidden);
    press(byId("freeze"), Boolean(frozen()));
    press(byId("record"), Boolean(store.state?.recording));
    field("hide").disabled = store.mode === "beside" && store.still?.kind !== "LABELLING";
    field("freeze").disabled = field("snapshot").disabled = store.reviewing || !(frozen() || store.live?.labels);
  },
);
