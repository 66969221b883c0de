import { ask } from "./dom.js";
import { ifNewer, store, update } from "./store.js";

const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname);
}

export const token = () => sessionStorage.getItem("token");

/** The server's own explanation, with its code for the cause. */
export class Refusal extends Error {
  /** @param {{detail: string, code?: string}} problem */
  constructor({ detail, code }) {
    super(detail);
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
  if (response.status === 401) {
    const typed = await ask("Enter the watch or control token", "Connect", true);
    if (typed) sessionStorage.setItem("token", typed.replace(/[^\w-]/g, ""));
  }
  if (!response.ok) throw new Refusal(await response.json());
  return response;
}

/** @param {string} method @param {string} path @param {unknown} [body] */
export const call = async (method, path, body) => (await request(method, path, body)).json();

/** A call that answers with the state, which the page takes up at once. @type {typeof call} */
export const changeState = async (method, path, body) => update(ifNewer(await call(method, path, body)));

/** @param {string} path */
export const fetchPacket = async (path) => decode(await (await request("GET", path)).arrayBuffer());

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
