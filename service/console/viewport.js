// Zoom, pan and taps. All panes move together. Offsets are shares of a pane's size.

import { byId, make, toast } from "./dom.js";
import { shown, store, update } from "./store.js";

const MAX_ZOOM = 12;
const TAP_SLOP_PX = 10;
const DOUBLE_TAP_MS = 500;
const EDGE = 0.04; // Of a pane: how near its edge the cursor may come before the view follows.
const view = { zoom: 1, x: 0, y: 0 };

/** @type {((place: Place, packet: Packet) => void)[]} */
export const tapListeners = [];

/**
 * A tool that takes over one-finger drags gives a listener, which gets each place and then null.
 * @type {{takers: (() => ((place: Place | null) => void) | null)[]}}
 */
export const dragging = { takers: [] };

/** @param {number} factor */
export function zoomBy(factor, x = 0.5, y = 0.5) {
  const zoom = Math.min(Math.max(view.zoom * factor, 1), MAX_ZOOM);
  const ratio = zoom / view.zoom;
  view.zoom = zoom;
  panBy((view.x - x) * (ratio - 1), (view.y - y) * (ratio - 1));
}

/** @param {number} dx @param {number} dy */
export function panBy(dx, dy) {
  view.x = Math.min(Math.max(view.x + dx, 1 - view.zoom), 0);
  view.y = Math.min(Math.max(view.y + dy, 1 - view.zoom), 0);
  byId("stage").style.setProperty("--zoom", String(view.zoom));
  for (const layers of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".layers"))) {
    layers.style.transform = `translate(${100 * view.x}%, ${100 * view.y}%) scale(${view.zoom})`;
  }
}

/** @param {Packet | null} packet @returns {packet is Packet} */
const pictured = (packet) => Boolean(packet?.picture ?? packet?.sharp);

/** @param {Place} place */
function tap(place) {
  const packet = shown();
  if (!pictured(packet)) return toast("there is no picture to tap", "warning");
  for (const listener of tapListeners) listener(place, packet);
}

/** Where a place lies in a pane, in shares of its size. @param {Packet} packet @param {Place} place */
const onPane = ({ rows, columns }, { row, column }) => [
  view.x + (view.zoom * (column + 0.5)) / columns,
  view.y + (view.zoom * (row + 0.5)) / rows,
];

/** @param {Packet} packet @param {number} x @param {number} y */
const placeAt = (packet, x, y) =>
  within(packet, ((y - view.y) / view.zoom) * packet.rows, ((x - view.x) / view.zoom) * packet.columns);

/** The view follows the cursor. One that is out of view starts again in the middle. @param {number} down @param {number} across */
export function moveCursor(down, across) {
  const packet = shown();
  if (!pictured(packet)) return;
  const { row, column } = visibleCursor() ?? placeAt(packet, 0.5, 0.5);
  const cursor = within(packet, row + down, column + across);
  const [dx, dy] = onPane(packet, cursor).map((share) => Math.min(Math.max(share, EDGE), 1 - EDGE) - share);
  panBy(dx, dy);
  update({ cursor });
}

function visibleCursor() {
  const [packet, { cursor }] = [shown(), store];
  return pictured(packet) && cursor && onPane(packet, cursor).every((share) => share >= 0 && share <= 1)
    ? cursor
    : null;
}

export function tapCursor() {
  const cursor = visibleCursor();
  if (cursor) tap(cursor);
  else toast("the cursor is out of view; move it with the arrow keys", "warning");
}

/** @param {Packet} packet @param {number} row @param {number} column */
const within = ({ rows, columns }, row, column) => ({
  row: Math.min(Math.max(Math.floor(row), 0), rows - 1),
  column: Math.min(Math.max(Math.floor(column), 0), columns - 1),
});

/** @param {HTMLElement} pane */
export function attachGestures(pane) {
  /** @type {Map<number, PointerEvent>} */
  const pointers = new Map();
  /** Where the finger came down, for as long as this may be a tap. @type {PointerEvent | null} */
  let start = null;
  /** @type {PointerEvent | null} */
  let lastTap = null;
  /** @type {((place: Place | null) => void) | null} */
  let drag = null;
  /** @param {MouseEvent} event */
  const share = (event) => {
    const box = pane.getBoundingClientRect();
    return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  };
  /** @param {MouseEvent} a @param {MouseEvent} b */
  const gap = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);

  /** @param {PointerEvent} event */
  const placeOf = (event) => {
    const [packet, [x, y]] = [shown(), share(event)];
    return pictured(packet) ? placeAt(packet, x, y) : { row: 0, column: 0 };
  };
  const endDrag = () => {
    drag?.(null);
    drag = null;
  };

  pane.addEventListener("pointerdown", (event) => {
    pane.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
    endDrag();
    start = pointers.size > 1 || event.button ? null : event;
    drag = start && (dragging.takers.map((taker) => taker()).find(Boolean) ?? null);
    drag?.(placeOf(event));
  });
  pane.addEventListener("pointermove", (event) => {
    const before = pointers.get(event.pointerId);
    if (!before) return;
    pointers.set(event.pointerId, event);
    if (start && gap(start, event) > TAP_SLOP_PX) start = null;
    const other = [...pointers.values()].find((pointer) => pointer !== event);
    const [[x, y], [oldX, oldY]] = [share(event), share(before)];
    if (drag) drag(placeOf(event));
    else if (other) zoomBy(gap(event, other) / Math.max(gap(before, other), 1), ...share(other));
    else if (!start) panBy(x - oldX, y - oldY);
  });
  pane.addEventListener("pointerup", (event) => {
    drag?.(placeOf(event));
    const tapped = pointers.delete(event.pointerId) && !drag && start;
    endDrag();
    if (!tapped) return;
    const again =
      lastTap && tapped.timeStamp - lastTap.timeStamp < DOUBLE_TAP_MS && gap(tapped, lastTap) < 2 * TAP_SLOP_PX;
    lastTap = tapped;
    if (again) return;
    ripple(pane, share(tapped));
    update({ tappedPane: [...byId("stage").querySelectorAll(".pane")].indexOf(pane) });
    tap(placeOf(tapped));
  });
  pane.addEventListener("pointercancel", (event) => {
    pointers.delete(event.pointerId);
    endDrag();
  });
  pane.addEventListener("wheel", (event) => zoomBy(Math.exp(-event.deltaY / 400), ...share(event)), { passive: true });
}

/** Shows at once that a tap was taken, however long the server takes. @param {HTMLElement} pane @param {number[]} shares */
function ripple(pane, [x, y]) {
  const ring = pane.appendChild(make("i", "ripple"));
  Object.assign(ring.style, { left: `${100 * x}%`, top: `${100 * y}%` });
  ring.addEventListener("animationend", () => ring.remove());
}
