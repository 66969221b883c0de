// Planes to pixels. A pixel is one little-endian 32-bit word: red, green, blue, alpha.

const NO_READING = 0;
const UNDECIDED = 255;
const HATCH_PERIOD = 8;
const HATCH_STRENGTH = 0.3;

/** @param {number[]} rgb */
const word = ([red, green, blue]) => (255 << 24) | (blue << 16) | (green << 8) | red;

/** @type {WeakMap<HTMLCanvasElement, ImageData>} */
const images = new WeakMap();

/** @param {HTMLCanvasElement} canvas @param {Packet} packet @param {(pixels: Uint32Array) => void} fill */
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
 * Over the picture, what is not known stays clear. On its own, undecided is grey with a faint hatch of
 * its two likeliest tissues.
 * @param {HTMLCanvasElement} canvas
 * @param {Packet} packet
 * @param {Uint8Array} labels
 * @param {PaletteName} palette
 * @param {string} mode
 */
export function paintMap(canvas, packet, labels, palette, mode) {
  const { rows, columns, legend, first, second } = packet;
  const [colours, faint] = [new Uint32Array(256), new Uint32Array(256)];
  const grey = legend[legend.length - 1].colours[palette];
  for (const { label, colours: own } of legend) {
    const known = label !== NO_READING && label !== UNDECIDED;
    if (known || mode === "beside") colours[label] = word(own[palette]);
    faint[label] = word(known ? own[palette].map((level, i) => grey[i] + HATCH_STRENGTH * (level - grey[i])) : grey);
  }
  draw(canvas, packet, (pixels) => {
    for (let i = 0; i < pixels.length; i++) pixels[i] = colours[labels[i]];
    if (mode === "outline") keepEdges(pixels, labels, columns);
    if (mode !== "beside" || !first || !second) return;
    for (let row = 0; row < rows; row++) {
      const step = HATCH_PERIOD / 2;
      for (let column = (step - (row % step)) % step; column < columns; column += step) {
        const i = row * columns + column;
        if (labels[i] === UNDECIDED) pixels[i] = faint[(row + column) % HATCH_PERIOD ? second[i] : first[i]];
      }
    }
  });
}

/** @param {Uint32Array} pixels @param {Uint8Array} labels @param {number} columns */
function keepEdges(pixels, labels, columns) {
  for (let i = 0; i < pixels.length; i++) {
    const own = labels[i];
    if (own === labels[i - 1] && own === labels[i + 1] && own === labels[i - columns] && own === labels[i + columns])
      pixels[i] = 0;
  }
}
