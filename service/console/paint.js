// Planes to pixels. A pixel is one little-endian 32-bit word: red, green, blue, alpha.

import { enlarge } from "./borders.js";

const NO_READING = 0;
const UNDECIDED = 255;
const HATCH_PERIOD = 8;
const HATCH_STRENGTH = 0.3;
/** As clear as 0 is, but not to be taken for no reading. */
const CLEAR_UNDECIDED = 1;
const PALE_GREY = [205, 208, 212];

/** @param {number[]} rgb */
const word = ([red, green, blue]) => (255 << 24) | (blue << 16) | (green << 8) | red;

/** The whole map, of which only the outlines are shown. */
let filled = new Uint32Array();

/** @type {WeakMap<HTMLCanvasElement, ImageData>} */
const images = new WeakMap();

/** @param {HTMLCanvasElement} canvas @param {number} width @param {number} height */
export function resize(canvas, width, height) {
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
}

/** @param {HTMLCanvasElement} canvas @param {{rows: number, columns: number}} size @param {(pixels: Uint32Array) => void} fill */
function draw(canvas, { rows, columns }, fill) {
  resize(canvas, columns, rows);
  let image = images.get(canvas);
  if (!image || image.width !== columns || image.height !== rows) {
    image = new ImageData(columns, rows);
    images.set(canvas, image);
  }
  fill(new Uint32Array(image.data.buffer));
  canvas.getContext("2d")?.putImageData(image, 0, 0);
}

/** @param {HTMLCanvasElement} canvas */
export const erase = (canvas) => canvas.getContext("2d")?.clearRect(0, 0, canvas.width, canvas.height);

/** @param {HTMLCanvasElement} canvas @param {Packet} packet @param {Uint8Array} rgb */
export function paintPicture(canvas, packet, rgb) {
  draw(canvas, packet, (pixels) => {
    for (let i = 0, j = 0; i < pixels.length; i++, j += 3) {
      pixels[i] = (255 << 24) | (rgb[j + 2] << 16) | (rgb[j + 1] << 8) | rgb[j];
    }
  });
}

/** @param {HTMLCanvasElement} canvas @param {ImageBitmap} bitmap */
export function paintBitmap(canvas, bitmap) {
  resize(canvas, bitmap.width, bitmap.height);
  canvas.getContext("2d")?.drawImage(bitmap, 0, 0);
}

/**
 * Any layer that has a colour scale. Where its value is unknown, it stays clear.
 * @param {HTMLCanvasElement} canvas
 * @param {Packet} packet
 * @param {string} name
 */
export function paintLayer(canvas, packet, name) {
  const [values, { scale }] = [packet.values[name], packet.layers[name]];
  const [low, high] = [scale[0].value, scale[scale.length - 1].value];
  const colours = Uint32Array.from({ length: 256 }, (_, level) => {
    const value = low + ((high - low) * level) / 255;
    const next =
      Math.max(
        scale.findLastIndex((stop, i) => stop.value < value && i + 1 < scale.length),
        0,
      ) + 1;
    const [from, to] = [scale[next - 1], scale[next]];
    const share = (value - from.value) / (to.value - from.value);
    return word(from.colour.map((own, i) => Math.round(own + share * (to.colour[i] - own))));
  });
  draw(canvas, packet, (pixels) => {
    for (let i = 0; i < pixels.length; i++) {
      const level = Math.round(Math.min(Math.max((values[i] - low) / (high - low), 0), 1) * 255);
      pixels[i] = Number.isNaN(level) ? 0 : colours[level];
    }
  });
}

/**
 * The map with smooth borders, at `wantedScale` times the cube's size. On its own, undecided is grey with a faint
 * hatch of its two likeliest tissues. Over the picture, undecided tissue has a grey hatch, and what is no tissue
 * stays clear.
 * @param {HTMLCanvasElement} canvas
 * @param {Packet} packet
 * @param {Uint8Array} labels
 * @param {PaletteName} palette
 * @param {string} mode
 * @param {number} wantedScale
 */
export function paintMap(canvas, packet, labels, palette, mode, wantedScale) {
  const { rows, columns, legend } = packet;
  const scale = packet.hurried && mode !== "outline" ? 1 : wantedScale;
  const [colours, faint] = [new Uint32Array(256), new Uint32Array(256)];
  const grey = legend[legend.length - 1].colours[palette];
  for (const { label, colours: own } of legend) {
    const known = label !== NO_READING && label !== UNDECIDED;
    if (known || mode === "beside") colours[label] = word(own[palette]);
    faint[label] = word(known ? own[palette].map((level, i) => grey[i] + HATCH_STRENGTH * (level - grey[i])) : grey);
  }
  colours[UNDECIDED] ||= CLEAR_UNDECIDED;
  draw(canvas, { rows: rows * scale, columns: columns * scale }, (pixels) => {
    if (mode === "outline" && filled.length !== pixels.length) filled = new Uint32Array(pixels.length);
    const map = mode === "outline" ? filled : pixels;
    const borders = enlarge(map, labels, colours, columns, scale);
    if (mode === "outline") outline(pixels, map, borders, columns, scale);
    const greys = [grey, PALE_GREY].map((rgb) => new Uint32Array(256).fill(word(rgb), 1));
    hatch(pixels, map, colours[UNDECIDED], packet, scale, mode === "beside" ? [faint, faint] : greys);
  });
}

/**
 * Keeps of the map what lies just inside a border.
 * @param {Uint32Array} pixels
 * @param {Uint32Array} map
 * @param {Uint32Array} borders
 * @param {number} columns @param {number} scale
 */
function outline(pixels, map, borders, columns, scale) {
  const [width, reach] = [columns * scale, scale >> 1];
  /** @param {number} at @param {number} step */
  const differs = (at, step) => at + step >= 0 && at + step < map.length && map[at + step] !== map[at];
  pixels.fill(0);
  for (const i of borders) {
    const start = ((i / columns) | 0) * scale * width + (i % columns) * scale;
    for (let line = start; line < start + scale * width; line += width) {
      for (let at = line; at < line + scale; at++) {
        if (differs(at, reach) || differs(at, -reach) || differs(at, reach * width) || differs(at, -reach * width))
          pixels[at] = map[at];
      }
    }
  }
}

/**
 * Diagonal lines over what is `undecided` in the map, coloured in turn by the likeliest tissue and the next.
 * @param {Uint32Array} pixels
 * @param {Uint32Array} map
 * @param {number} undecided
 * @param {Packet} packet
 * @param {number} scale
 * @param {Uint32Array[]} colours
 */
function hatch(pixels, map, undecided, { rows, columns, labels, first = labels, second = labels }, scale, colours) {
  if (!first || !second) return; // A snapshot keeps no candidates, so there all that is undecided is hatched.
  const [width, cells] = [columns * scale, HATCH_PERIOD / 2];
  const step = cells * scale;
  for (let y = 0; y < rows * scale; y++) {
    const start = (step - (y % step)) % step;
    const end = (y + 1) * width - 1;
    let turn = ((start + y) / step) & 1;
    let i = ((y / scale) | 0) * columns + ((start / scale) | 0);
    for (let at = y * width + start; at < end; at += step, i += cells, turn ^= 1) {
      if (map[at] !== undecided) continue;
      const colour = colours[turn][turn ? second[i] : first[i]];
      if (!colour) continue;
      pixels[at] = colour;
      if (map[at + 1] === undecided) pixels[at + 1] = colour;
    }
  }
}
