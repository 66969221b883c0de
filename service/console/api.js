import { checkAccess, token } from "./access.js";
import { make } from "./dom.js";
import { addSharpPicture, wantedWidth } from "./sharp.js";
import { ifNewer, store, update } from "./store.js";

// Tells this page's held frames and labelling from those of another on the same computer.
const CLIENT = crypto.getRandomValues(new Uint32Array(2)).join("-");

/** The server's own explanation, with its code for the cause. */
export class Refusal extends Error {
  /** @param {{detail: string, code?: string}} problem */
  constructor({ detail, code }) {
    super(code === "invalid-request" ? "that value cannot be used; check what you entered" : detail);
    this.code = code;
  }
}

/**
 * Throws the server's own explanation if it refuses.
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 */
export async function request(method, path, body) {
  const headers = new Headers({
    "Content-Type": body instanceof Blob ? "application/octet-stream" : "application/json",
  });
  headers.set("X-Cortimap-Client", CLIENT);
  if (method !== "GET") headers.set("X-Cortimap-Case", store.caseId);
  if (token()) headers.set("Authorization", `Bearer ${token()}`);
  const options = {
    method,
    headers,
    body: body instanceof Blob ? body : JSON.stringify(body),
    signal: AbortSignal.timeout(60_000),
  };
  const response = await fetch(`v1/${path}`, options).catch(() => {
    throw new Error("the server does not answer");
  });
  if (response.status === 401) checkAccess();
  if (!response.ok) throw new Refusal(await response.json());
  return response;
}

/** @param {string} method @param {string} path @param {unknown} [body] */
export const call = async (method, path, body) => (await request(method, path, body)).json();

/** A call that answers with the state, which the page takes up at once. @type {typeof call} */
export const changeState = async (method, path, body) => update(ifNewer(await call(method, path, body)));

/** A still, with the chosen band and as sharp as the screen can show it. @param {string} path @param {Query} more */
export async function fetchPacket(path, more = {}) {
  const wanted = { band: store.band < 0 ? null : store.band, width: wantedWidth(), ...more };
  const message = await (await request("GET", path + query(wanted))).arrayBuffer();
  return addSharpPicture(decode(message), message);
}

/** Saves a reply as a file. @param {Response} response @param {string} name */
export async function download(response, name) {
  const href = URL.createObjectURL(await response.blob());
  Object.assign(make("a", ""), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** An image that needs the token, which a plain address would not carry. @param {string} path @param {string} alt */
export function image(path, alt) {
  const element = Object.assign(make("img", ""), { alt, onload: () => URL.revokeObjectURL(element.src) });
  request("GET", path)
    .then(async (response) => Object.assign(element, { src: URL.createObjectURL(await response.blob()) }))
    .catch(() => {}); // Its text stands in for it.
  return element;
}

/** @typedef {Record<string, string | number | null | undefined>} Query */

/** @param {Query} values Those that are empty are left out. */
export const query = (values) =>
  `?${new URLSearchParams(Object.entries(values).flatMap(([key, value]) => (value || value === 0 ? [[key, String(value)]] : [])))}`;

/** @param {ArrayBuffer} buffer @returns {Packet} */
export function decode(buffer) {
  let offset = 4 + new DataView(buffer).getUint32(0, true);
  const packet = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, offset - 4)));
  packet.values = {};
  for (const name of packet.planes) {
    const { dtype, channels } = packet.layers[name];
    const length = packet.rows * packet.columns * channels;
    // Floats are copied, because a view of them would have to start on a multiple of four.
    packet.values[name] =
      dtype === "float32"
        ? new Float32Array(buffer.slice(offset, offset + 4 * length))
        : new Uint8Array(buffer, offset, length);
    offset += packet.values[name].byteLength;
  }
  return Object.assign(packet, packet.values);
}
