// Labels enlarged with smooth borders, by the rule of models/maps/drawing.py: the four cube pixels around a
// place vote, so its label is always that of a pixel at most half a pixel away.

/** The strength of a pixel whose neighbours all agree with it. */
const INSIDE = 8;

let strength = new Uint8Array();
let borders = new Uint32Array();

/**
 * Fills `scale` × `scale` places with each label's value.
 * @param {Uint32Array} target
 * @param {Uint8Array} labels
 * @param {Uint32Array} values
 * @param {number} columns @param {number} scale
 */
function fillBlocks(target, labels, values, columns, scale) {
  const width = columns * scale;
  for (let first = 0; first < labels.length; first += columns) {
    const start = first * scale * scale;
    for (let i = first, at = start; at < start + width; i++) {
      const value = values[labels[i]];
      for (const end = at + scale; at < end; at++) target[at] = value;
    }
    for (let copy = 1; copy < scale; copy++) target.copyWithin(start + copy * width, start, start + width);
  }
}

/**
 * Fills `strength`, and returns the pixels that touch another label.
 * @param {Uint8Array} labels @param {number} rows @param {number} columns
 */
function findBorders(labels, rows, columns) {
  if (strength.length !== labels.length)
    [strength, borders] = [new Uint8Array(labels.length), new Uint32Array(labels.length)];
  const [strengths, found] = [strength.fill(INSIDE), borders];
  let count = 0;
  for (let row = 0, i = 0; row < rows; row++) {
    const up = row ? -columns : 0;
    const down = row + 1 < rows ? columns : 0;
    // The labels of three rows in one number, for this column and those beside it.
    let middle = (labels[i + up] << 16) | (labels[i] << 8) | labels[i + down];
    for (let column = 0, left = middle; column < columns; column++, i++) {
      const right =
        column + 1 < columns ? (labels[i + 1 + up] << 16) | (labels[i + 1] << 8) | labels[i + 1 + down] : middle;
      const own = labels[i] * 0x010101;
      if ((left ^ own) | (middle ^ own) | (right ^ own)) {
        const agreeing = agreement(left ^ own) + 2 * agreement(middle ^ own) + agreement(right ^ own);
        strengths[i] = agreeing > 8 ? agreeing - 8 : 4;
        found[count++] = i;
      }
      left = middle;
      middle = right;
    }
  }
  return found.subarray(0, count);
}

/** How many of three bytes are zero. The middle one counts twice. @param {number} bytes */
const agreement = (bytes) => +!(bytes & 0xff0000) + 2 * +!(bytes & 0xff00) + +!(bytes & 0xff);

/**
 * Fills `target` with the labels' values at an odd `scale` times the size. Returns the cube pixels that touch
 * another label, valid until the next call. At a scale of 1 it seeks none.
 * @param {Uint32Array} target
 * @param {Uint8Array} labels
 * @param {Uint32Array} values
 * @param {number} columns @param {number} scale
 */
export function enlarge(target, labels, values, columns, scale) {
  const [rows, width, reach] = [labels.length / columns, columns * scale, scale >> 1];
  const [touching, strengths] = [reach ? findBorders(labels, rows, columns) : new Uint32Array(), strength];
  fillBlocks(target, labels, values, columns, scale);
  for (let n = 0; n < touching.length; n++) {
    const i = touching[n];
    const row = (i / columns) | 0;
    const column = i - row * columns;
    const centre = (row * scale + reach) * width + column * scale + reach;
    const a = labels[i];
    for (let quarter = 0; quarter < 4; quarter++) {
      const across = quarter & 1 ? 1 : -1;
      const down = quarter & 2 ? 1 : -1;
      const step = column + across < 0 || column + across === columns ? 0 : across;
      const k = row + down < 0 || row + down === rows ? i : i + down * columns;
      const b = labels[i + step];
      const c = labels[k];
      const d = labels[k + step];
      if (b === a && c === a) continue; // The far corner alone never outvotes the other three.
      for (let y = 0; y <= reach; y++) {
        for (let x = y ? 0 : 1; x <= reach; x++) {
          const forB = strengths[i + step] * (scale - y) * x;
          const forC = strengths[k] * y * (scale - x);
          const forD = strengths[k + step] * y * x;
          const totalB = forB + (c === b ? forC : 0) + (d === b ? forD : 0);
          const totalC = forC + (d === c ? forD : 0);
          const own = strengths[i] * (scale - y) * (scale - x) + (b === a ? forB : 0) + (c === a ? forC : 0);
          const most = Math.max(totalB, totalC, forD);
          if (most > own + (d === a ? forD : 0))
            target[centre + down * y * width + across * x] = values[most === totalB ? b : most === totalC ? c : d];
        }
      }
    }
  }
  return touching;
}
