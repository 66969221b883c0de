import { css } from "./dom.js";

const QUIET = "#98a3b0";

/** @param {HTMLCanvasElement} canvas */
function cleared(canvas) {
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.clearRect(0, 0, canvas.width, canvas.height);
  return context;
}

/** Heights are square roots, so that a little saturation shows. @param {HTMLCanvasElement} canvas @param {number[]} counts */
export function drawHistogram(canvas, counts) {
  const context = cleared(canvas);
  const [width, top] = [canvas.width / counts.length, Math.max(...counts)];
  context.fillStyle = "#0b0d10";
  context.fillRect(0, 0, canvas.width, canvas.height);
  counts.forEach((count, bin) => {
    context.fillStyle = bin === counts.length - 1 ? "#ff9457" : QUIET;
    context.fillRect(bin * width, canvas.height, width - 2, -0.95 * canvas.height * Math.sqrt(count / top));
  });
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number[]} wavelengths
 * @param {{mean: number[], spread: number[], colour: Rgb}[]} tissues
 * @param {number[] | null} spectrum
 */
export function drawSpectra(canvas, wavelengths, tissues, spectrum) {
  const context = cleared(canvas);
  const bands = tissues.map(({ mean, spread }) =>
    [-1, 1].map((side) => mean.map((value, i) => value + side * spread[i])),
  );
  const values = [...bands.flat(2), ...(spectrum ?? [])];
  const [low, high, first, last] = [
    Math.min(...values),
    Math.max(...values),
    Math.min(...wavelengths),
    Math.max(...wavelengths),
  ];
  const order = [...wavelengths.keys()].sort((a, b) => wavelengths[a] - wavelengths[b]);
  /** @param {number} nanometres */
  const x = (nanometres) => 10 + ((canvas.width - 20) * (nanometres - first)) / (last - first);
  /** @param {number[]} line @param {number[]} places */
  const trace = (line, places = order) => {
    for (const i of places)
      context.lineTo(x(wavelengths[i]), 8 + ((canvas.height - 62) * (high - line[i])) / (high - low));
  };
  /** @param {number[]} line @param {string} strokeStyle @param {number} lineWidth */
  const stroke = (line, strokeStyle, lineWidth) => {
    Object.assign(context, { strokeStyle, lineWidth, lineJoin: "round" }).beginPath();
    trace(line);
    context.stroke();
  };

  Object.assign(context, { fillStyle: QUIET, font: "34px Inter, system-ui, sans-serif", textAlign: "center" });
  for (let tick = 50 * Math.ceil((first + 10) / 50); tick < last - 10; tick += 50)
    context.fillText(`${tick} nm`, x(tick), canvas.height - 6);
  tissues.forEach(({ mean, colour }, i) => {
    Object.assign(context, { fillStyle: css(colour, 0.16) }).beginPath();
    trace(bands[i][0]);
    trace(bands[i][1], [...order].reverse());
    context.fill();
    stroke(mean, css(colour), 3);
  });
  if (spectrum) {
    stroke(spectrum, "#000", 14);
    stroke(spectrum, "#fff", 7);
  }
}
