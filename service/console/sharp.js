// The sharp picture: how wide a one this screen can show, and decoding it.

/** For a still, which can be zoomed: the server gives all that the sensor has. */
export const FULL_WIDTH = 9999;

let paneWidth = 0;

/** From now on, ask for pictures that fill this pane. @param {HTMLElement} pane */
export function fitPicture(pane) {
  new ResizeObserver(([entry]) => {
    paneWidth = entry.contentRect.width;
  }).observe(pane);
}

export const zoom = () => Number(document.getElementById("stage")?.style.getPropertyValue("--zoom") || 1);

/** In the screen's own pixels. */
export const wantedWidth = () => Math.round(paneWidth * devicePixelRatio * zoom());

/**
 * Gives the packet the JPEG that ends its message, if any. If that cannot be decoded, the cube's picture shows.
 * @param {Packet} packet
 * @param {ArrayBuffer} message
 */
export async function addSharpPicture(packet, message) {
  if (packet.sharp_bytes) {
    const jpeg = new Blob([new Uint8Array(message, message.byteLength - packet.sharp_bytes)]);
    packet.sharp = await createImageBitmap(jpeg).catch(() => undefined);
  }
  return packet;
}
