// The connection, and the page's own guard against a stale map. The guard trusts no one else's clock.

import { checkAccess, token } from "./access.js";
import { decode } from "./api.js";
import { noteFrame, quality } from "./pace.js";
import { addSharpPicture, wantedWidth } from "./sharp.js";
import { ifNewer, store, update } from "./store.js";

const RETRY_MS = 500;
const SILENT_MS = 700;
const GIVE_UP_MS = 3000;

/** Elapsed time by whichever clock ran on: the steady one stops while the computer sleeps. */
function stopwatch() {
  const [steady, wall] = [performance.now(), Date.now()];
  return () => Math.max(performance.now() - steady, Date.now() - wall);
}

/** @type {WebSocket | null} */
let socket = null;
let sinceAsked = stopwatch();
let sinceHeard = stopwatch();
let frameAge = () => Number.POSITIVE_INFINITY;
let staleTimer = 0;
let askWhenVisible = false;
/** The first screen refresh since the last request. @type {Promise<unknown>} */
let refreshed = Promise.resolve();

/** The live frame's age in milliseconds, at most. */
export const age = () => frameAge();

export function connect() {
  const address = new URL("v1/live/stream", location.href.replace(/^http/, "ws"));
  socket = new WebSocket(address, token() ? ["cortimap", `bearer.${token()}`] : []);
  socket.binaryType = "arraybuffer";
  sinceAsked = sinceHeard = stopwatch();
  let lastShown = Promise.resolve();
  socket.onmessage = ({ data, target }) => {
    const [roundTrip, before, decoded] = [sinceAsked, lastShown, addSharpPicture(decode(data), data)];
    lastShown = Promise.allSettled([before]).then(async () => {
      // The service makes the next message while this one is painted. Asking at most once per screen refresh, and
      // only when the one before is shown, keeps a slow screen from ever falling behind.
      refreshed.then(() => target === socket && askForNext());
      const packet = await decoded;
      if (target === socket) receive(packet, roundTrip());
    });
  };
  socket.onclose = () => reconnect("the connection to the server is lost; reconnecting");
}

/** @param {string} reason */
function reconnect(reason) {
  if (!socket) return;
  Object.assign(socket, { onmessage: null, onclose: null }).close();
  socket = null;
  update({ state: null, live: null, reason });
  // A refused WebSocket gives no cause; this asks for the token if that was it.
  checkAccess();
  setTimeout(connect, RETRY_MS);
}

function askForNext() {
  askWhenVisible = document.hidden;
  if (document.hidden || socket?.readyState !== WebSocket.OPEN) return;
  sinceAsked = sinceHeard = stopwatch();
  refreshed = new Promise(requestAnimationFrame);
  const viewable = Object.entries(store.live?.layers ?? {}).filter(([, { scale }]) => scale.length);
  const omit = ["picture", ...viewable.map(([name]) => name).filter((name) => name !== store.layer)];
  socket.send(
    JSON.stringify({ band: store.band, width: store.still || !quality().sharp ? null : wantedWidth(), omit }),
  );
}

/** @param {Packet} packet @param {number} roundTrip From asking for it until now, in milliseconds. */
function receive(packet, roundTrip) {
  const { state, reason } = packet;
  const news = ifNewer(state);
  sinceHeard = stopwatch();
  if (packet.frame === undefined) {
    update(reason && !(store.live && store.live.reason === reason) ? { ...news, live: null, reason } : news);
    return;
  }
  // All of the round trip that the server did not spend waiting may have been on the way here.
  const onArrival = packet.age_ms + Math.max(roundTrip - packet.waited_ms, 0);
  const sinceArrival = stopwatch();
  frameAge = () => onArrival + sinceArrival();
  noteFrame(onArrival, state.source?.rate_hz ?? 0);
  packet.hurried = !quality().smooth;
  const fresh = onArrival < state.stale_ms && !document.hidden;
  clearTimeout(staleTimer);
  staleTimer = setTimeout(guard, state.stale_ms - onArrival + 1);
  update({
    ...news,
    live: fresh ? packet : null,
    reason: fresh ? (reason ?? "") : "maps arrive too late to be shown",
  });
}

function guard() {
  if (document.hidden) {
    update({ live: null, reason: "this tab was asleep" });
  } else if (sinceHeard() > GIVE_UP_MS) {
    reconnect("the server or the network does not answer; reconnecting");
  } else if (sinceHeard() > SILENT_MS && store.state) {
    update({ state: null, live: null, reason: "the server or the network does not answer" });
  } else if (store.live && frameAge() >= (store.state?.stale_ms ?? 0)) {
    update({ live: null, reason: "no new maps arrive" });
  }
}

setInterval(guard, 100);
document.addEventListener("visibilitychange", () => {
  update({ live: null, reason: "this tab was asleep" });
  if (askWhenVisible) askForNext();
});
