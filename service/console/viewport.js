// Zoom, pan and taps. All panes move together. Offsets are shares of a pane's size.

import { byId } from "./dom.js";
import { shown, store, update } from "./store.js";

const MAX_ZOOM = 12;
const TAP_SLOP_PX = 10;
const view = { zoom: 1, x: 0, y: 0 };

/** @type {((place: Place, packet: Packet) => void)[]} */
export const tapListeners = [];

/** @param {number} factor */
export function zoomBy(factor, x = 0.5, y = 0.5) {
  const zoom = Math.min(Math.max(view.zoom * factor, 1), MAX_ZOOM);
  const ratio = zoom / view.zoom;
  view.zoom = zoom;
  panBy((view.x - x) * (ratio - 1), (view.y - y) * (ratio - 1));
}

/** @param {number} dx @param {number} dy */
function panBy(dx, dy) {
  view.x = Math.min(Math.max(view.x + dx, 1 - view.zoom), 0);
  view.y = Math.min(Math.max(view.y + dy, 1 - view.zoom), 0);
  byId("stage").style.setProperty("--zoom", String(view.zoom));
  for (const layers of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".layers"))) {
    layers.style.transform = `translate(${100 * view.x}%, ${100 * view.y}%) scale(${view.zoom})`;
  }
}

/** @param {Place} place */
export function tap(place) {
  const packet = shown();
  if (packet?.picture) for (const listener of tapListeners) listener(place, packet);
}

/** @param {number} down @param {number} across */
export function moveCursor(down, across) {
  const packet = shown();
  if (!packet?.picture) return;
  const { row, column } = store.cursor ?? { row: packet.rows >> 1, column: packet.columns >> 1 };
  update({ cursor: within(packet, row + down, column + across) });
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
  let travelled = 0;
  /** @param {MouseEvent} event */
  const share = (event) => {
    const box = pane.getBoundingClientRect();
    return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  };
  /** @param {MouseEvent} a @param {MouseEvent} b */
  const gap = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);

  pane.addEventListener("pointerdown", (event) => {
    pane.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
    travelled = pointers.size > 1 || event.button ? Number.POSITIVE_INFINITY : 0;
  });
  pane.addEventListener("pointermove", (event) => {
    const before = pointers.get(event.pointerId);
    if (!before) return;
    pointers.set(event.pointerId, event);
    travelled += gap(before, event);
    const other = [...pointers.values()].find((pointer) => pointer !== event);
    const [[x, y], [oldX, oldY]] = [share(event), share(before)];
    if (other) zoomBy(gap(event, other) / Math.max(gap(before, other), 1), ...share(other));
    else if (travelled > TAP_SLOP_PX) panBy(x - oldX, y - oldY);
  });
  pane.addEventListener("pointerup", (event) => {
    const [packet, [x, y]] = [shown(), share(event)];
    if (pointers.delete(event.pointerId) && travelled <= TAP_SLOP_PX && packet) {
      tap(within(packet, ((y - view.y) / view.zoom) * packet.rows, ((x - view.x) / view.zoom) * packet.columns));
    }
  });
  pane.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  pane.addEventListener("wheel", (event) => zoomBy(Math.exp(-event.deltaY / 400), ...share(event)), { passive: true });
}
