// The connection, and the page's own guard against a stale map. The guard trusts no one else's clock.

import { checkAccess, token } from "./access.js";
import { decode } from "./api.js";
import { addSharpPicture, wantedWidth } from "./sharp.js";
import { ifNewer, store, update } from "./store.js";

const RETRY_MS = 500;
const SILENT_MS = 700;
const GIVE_UP_MS = 3000;
const LATE_MS = 150;
const HURRY_MS = 5000;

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
// On a slow network or computer, a fresh map matters more than a sharp picture and smooth borders.
let hurryUntil = 0;
let lateFrames = 0;

/** The live frame's age in milliseconds, at most. */
export const age = () => frameAge();

export function connect() {
  const address = new URL("v1/live/stream", location.href.replace(/^http/, "ws"));
  socket = new WebSocket(address, token() ? ["cortimap", `bearer.${token()}`] : []);
  socket.binaryType = "arraybuffer";
  sinceAsked = sinceHeard = stopwatch();
  socket.onmessage = async ({ data, target }) => {
    const packet = await addSharpPicture(decode(data), data);
    if (target === socket) receive(packet);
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
  socket.send(
    JSON.stringify({ band: store.band, width: store.still || performance.now() < hurryUntil ? null : wantedWidth() }),
  );
}

/** @param {Packet} packet */
function receive(packet) {
  const { state, reason } = packet;
  const [asker, news] = [socket, ifNewer(state)];
  sinceHeard = stopwatch();
  if (packet.frame === undefined) {
    update(reason && !(store.live && store.live.reason === reason) ? { ...news, live: null, reason } : news);
  } else {
    // All of the round trip that the server did not spend waiting may have been on the way here.
    const onArrival = packet.age_ms + Math.max(sinceAsked() - packet.waited_ms, 0);
    const sinceArrival = stopwatch();
    frameAge = () => onArrival + sinceArrival();
    lateFrames = onArrival > LATE_MS ? lateFrames + 1 : 0;
    if (lateFrames > 1) hurryUntil = performance.now() + HURRY_MS;
    packet.hurried = performance.now() < hurryUntil;
    const fresh = onArrival < state.stale_ms && !document.hidden;
    update({
      ...news,
      live: fresh ? packet : null,
      reason: fresh ? (reason ?? "") : "maps arrive too late to be shown",
    });
    clearTimeout(staleTimer);
    staleTimer = setTimeout(guard, state.stale_ms - onArrival + 1);
  }
  // Asking once per screen refresh keeps a slow screen from ever falling behind.
  requestAnimationFrame(() => asker === socket && askForNext());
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
