// Labels enlarged with smooth borders, by the rule of models/maps/drawing.py: the four cube pixels around a
// place vote, so its label is always that of a pixel at most half a pixel away.

/** The strength of a pixel whose neighbours all agree with it. */
const INSIDE = 8;
const TIE = 1e-6;
const THEMSELVES = Uint32Array.from({ length: 256 }, (_, label) => label);

let fine = new Uint8Array();

/**
 * Fills `scale` × `scale` places with each label's value, a run of equal labels at a time.
 * @param {Uint8Array | Uint32Array} target
 * @param {Uint8Array} labels
 * @param {Uint32Array} values
 * @param {number} columns @param {number} scale
 */
export function fillBlocks(target, labels, values, columns, scale) {
  const width = columns * scale;
  for (let first = 0; first < labels.length; first += columns) {
    const start = first * scale * scale;
    for (let from = 0, to = 0; from < columns; from = to) {
      const label = labels[first + from];
      while (to < columns && labels[first + to] === label) to++;
      target.fill(values[label], start + from * scale, start + to * scale);
    }
    for (let copy = 1; copy < scale; copy++) target.copyWithin(start + copy * width, start, start + width);
  }
}

/** @param {Uint8Array} labels @param {number} rows @param {number} columns */
function strengths(labels, rows, columns) {
  const strength = new Uint8Array(labels.length);
  for (let row = 0, i = 0; row < rows; row++) {
    const [up, down] = [row ? -columns : 0, row + 1 < rows ? columns : 0];
    for (let column = 0; column < columns; column++, i++) {
      const own = labels[i];
      const left = column ? i - 1 : i;
      const right = column + 1 < columns ? i + 1 : i;
      const sides = +(labels[left] === own) + +(labels[right] === own);
      const ends = +(labels[i + up] === own) + +(labels[i + down] === own);
      const above = +(labels[left + up] === own) + +(labels[right + up] === own);
      const below = +(labels[left + down] === own) + +(labels[right + down] === own);
      const agreeing = 4 + 2 * (sides + ends) + above + below;
      strength[i] = agreeing > 8 ? agreeing - 8 : 4;
    }
  }
  return strength;
}

/**
 * The labels at `scale` times the size, valid until the next call, and where in them the blocks start that
 * touch another label. Only those differ from their cube pixel.
 * @param {Uint8Array} labels
 * @param {number} rows @param {number} columns @param {number} scale
 */
export function smoothLabels(labels, rows, columns, scale) {
  const [width, strength] = [columns * scale, strengths(labels, rows, columns)];
  if (fine.length !== labels.length * scale * scale) fine = new Uint8Array(labels.length * scale * scale);
  fillBlocks(fine, labels, THEMSELVES, columns, scale);
  const borders = [];
  for (let i = 0; i < labels.length; i++) {
    if (strength[i] === INSIDE) continue;
    const column = i % columns;
    const row = (i - column) / columns;
    const start = row * scale * width + column * scale;
    borders.push(start);
    for (let y = 0; y < scale; y++) {
      const down = (y + 0.5) / scale - 0.5;
      const far = Math.abs(down);
      const k = down < 0 ? (row ? i - columns : i) : row + 1 < rows ? i + columns : i;
      for (let x = 0; x < scale; x++) {
        const across = (x + 0.5) / scale - 0.5;
        const wide = Math.abs(across);
        const step = across < 0 ? (column ? -1 : 0) : column + 1 < columns ? 1 : 0;
        const a = labels[i];
        const b = labels[i + step];
        const c = labels[k];
        const d = labels[k + step];
        const forB = strength[i + step] * (1 - far) * wide;
        const forC = strength[k] * far * (1 - wide);
        const forD = strength[k + step] * far * wide;
        const totalB = forB + (c === b ? forC : 0) + (d === b ? forD : 0);
        const totalC = forC + (d === c ? forD : 0);
        const own = strength[i] * (1 - far) * (1 - wide) + (b === a ? forB : 0) + (c === a ? forC : 0);
        const most = Math.max(totalB, totalC, forD);
        if (most > TIE + own + (d === a ? forD : 0))
          fine[start + y * width + x] = most === totalB ? b : most === totalC ? c : d;
      }
    }
  }
  return { fine, borders };
}
