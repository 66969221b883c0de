// Planes to pixels. A pixel is one little-endian 32-bit word: red, green, blue, alpha.

import { fillBlocks, smoothLabels } from "./borders.js";

const NO_READING = 0;
const UNDECIDED = 255;
const HATCH_PERIOD = 8;
const HATCH_STRENGTH = 0.3;
const PALE_GREY = [205, 208, 212];

/** @param {number[]} rgb */
const word = ([red, green, blue]) => (255 << 24) | (blue << 16) | (green << 8) | red;

/** @type {WeakMap<HTMLCanvasElement, ImageData>} */
const images = new WeakMap();

/** @param {HTMLCanvasElement} canvas @param {{rows: number, columns: number}} size @param {(pixels: Uint32Array) => void} fill */
function draw(canvas, { rows, columns }, fill) {
  let image = images.get(canvas);
  if (!image || image.width !== columns || image.height !== rows) {
    Object.assign(canvas, { width: columns, height: rows });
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
  const { width, height } = bitmap;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.getContext("2d", { alpha: false })?.drawImage(bitmap, 0, 0);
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
  const { fine, borders } = smoothLabels(labels, rows, columns, scale);
  const [width, reach] = [columns * scale, scale >> 1];
  /** @param {number} at @param {number} step */
  const differs = (at, step) => (fine[at + step] ?? fine[at]) !== fine[at];
  draw(canvas, { rows: rows * scale, columns: width }, (pixels) => {
    if (mode === "outline") pixels.fill(0);
    else fillBlocks(pixels, labels, colours, columns, scale);
    for (const start of borders) {
      for (let line = start; line < start + scale * width; line += width) {
        for (let at = line; at < line + scale; at++) {
          const solid =
            mode !== "outline" ||
            differs(at, reach) ||
            differs(at, -reach) ||
            differs(at, reach * width) ||
            differs(at, -reach * width);
          if (solid) pixels[at] = colours[fine[at]];
        }
      }
    }
    const greys = [grey, PALE_GREY].map((rgb) => new Uint32Array(256).fill(word(rgb), 1));
    hatch(pixels, fine, packet, scale, mode === "beside" ? [faint, faint] : greys);
  });
}

/**
 * Diagonal lines over what is undecided, coloured in turn by the likeliest tissue and the next.
 * @param {Uint32Array} pixels
 * @param {Uint8Array} fine
 * @param {Packet} packet
 * @param {number} scale
 * @param {Uint32Array[]} colours
 */
function hatch(pixels, fine, { rows, columns, labels, first = labels, second = labels }, scale, colours) {
  if (!first || !second) return; // A snapshot keeps no candidates, so there all that is undecided is hatched.
  const [width, step, candidates] = [columns * scale, (HATCH_PERIOD * scale) / 2, [first, second]];
  for (let y = 0; y < rows * scale; y++) {
    const row = Math.floor(y / scale) * columns;
    for (let x = (step - (y % step)) % step; x < width - 1; x += step) {
      const at = y * width + x;
      if (fine[at] !== UNDECIDED) continue;
      const turn = ((x + y) / step) % 2;
      const colour = colours[turn][candidates[turn][row + Math.floor(x / scale)]];
      if (!colour) continue;
      pixels[at] = colour;
      if (fine[at + 1] === UNDECIDED) pixels[at + 1] = colour;
    }
  }
}
