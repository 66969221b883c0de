import { css } from "./dom.js";

const QUIET = "#98a3b0";
const FONT = "13px Inter, system-ui, sans-serif";
const LEFT = 40; // Room for the scale.

/** Gives it as many pixels as it has on the screen, so that its text is true to size. @param {HTMLCanvasElement} canvas */
function cleared(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  return { context, width, height };
}

/** Heights are square roots, so that a little saturation shows. @param {HTMLCanvasElement} canvas @param {number[]} counts */
export function drawHistogram(canvas, counts) {
  const { context, width, height } = cleared(canvas);
  const [step, top] = [width / counts.length, Math.max(...counts)];
  context.fillStyle = "#0b0d10";
  context.fillRect(0, 0, width, height);
  counts.forEach((count, bin) => {
    context.fillStyle = bin === counts.length - 1 ? "#ff9457" : QUIET;
    context.fillRect(bin * step, height, step - 1, -0.95 * height * Math.sqrt(count / top));
  });
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number[]} wavelengths
 * @param {{mean: number[], spread: number[], colour: Rgb}[]} tissues
 * @param {number[] | null} spectrum
 */
export function drawSpectra(canvas, wavelengths, tissues, spectrum) {
  const { context, width, height } = cleared(canvas);
  const bands = tissues.map(({ mean, spread }) =>
    [-1, 1].map((side) => mean.map((value, i) => value + side * spread[i])),
  );
  const values = [...bands.flat(2), ...(spectrum ?? [])];
  if (!values.length) return;
  const [low, high, first, last] = [
    Math.min(...values),
    Math.max(...values),
    Math.min(...wavelengths),
    Math.max(...wavelengths),
  ];
  const order = [...wavelengths.keys()].sort((a, b) => wavelengths[a] - wavelengths[b]);
  /** @param {number} nanometres */
  const x = (nanometres) => LEFT + ((width - LEFT - 6) * (nanometres - first)) / (last - first);
  /** @param {number} value */
  const y = (value) => 8 + ((height - 28) * (high - value)) / (high - low);
  /** @param {number[]} line @param {number[]} places */
  const trace = (line, places = order) => {
    for (const i of places) context.lineTo(x(wavelengths[i]), y(line[i]));
  };
  /** @param {number[]} line @param {string} strokeStyle @param {number} lineWidth */
  const stroke = (line, strokeStyle, lineWidth) => {
    Object.assign(context, { strokeStyle, lineWidth, lineJoin: "round" }).beginPath();
    trace(line);
    context.stroke();
  };

  Object.assign(context, { fillStyle: QUIET, font: FONT, textAlign: "center" });
  for (let tick = 50 * Math.ceil((first + 10) / 50); tick < last - 10; tick += width < 500 ? 100 : 50)
    context.fillText(`${tick} nm`, x(tick), height - 3);
  Object.assign(context, { textAlign: "right", textBaseline: "middle" });
  for (const value of [low, (low + high) / 2, high]) context.fillText(value.toFixed(2), LEFT - 6, y(value));
  tissues.forEach(({ mean, colour }, i) => {
    Object.assign(context, { fillStyle: css(colour, 0.16) }).beginPath();
    trace(bands[i][0]);
    trace(bands[i][1], [...order].reverse());
    context.fill();
    stroke(mean, css(colour), 1.5);
  });
  if (spectrum) {
    stroke(spectrum, "#000", 6);
    stroke(spectrum, "#fff", 3);
  }
}

/**
 * Changes about zero, from time 0 until `now`. A line breaks where its value is unknown.
 * @param {HTMLCanvasElement} canvas
 * @param {number[]} seconds
 * @param {number} now
 * @param {{values: (number | null)[], colour: string, dashes: number[]}[]} lines
 */
export function drawCurves(canvas, seconds, now, lines) {
  const { context, width, height } = cleared(canvas);
  const values = lines.flatMap((line) => line.values.map((value) => value ?? 0));
  const [low, high] = [10 * Math.floor(Math.min(-10, ...values) / 10), 10 * Math.ceil(Math.max(10, ...values) / 10)];
  const span = Math.max(now, 20);
  /** @param {number} time */
  const x = (time) => LEFT + ((width - LEFT - 6) * time) / span;
  /** @param {number} value */
  const y = (value) => 8 + ((height - 28) * (high - value)) / (high - low);

  Object.assign(context, { fillStyle: QUIET, font: FONT, textAlign: "center" });
  const step = [5, 10, 30, 60, 120, 300, 600, 1800].find((size) => x(size) - LEFT > 70) ?? 3600;
  for (let tick = 0; x(tick) < width - 20; tick += step)
    context.fillText(step < 60 ? `${tick} s` : `${tick / 60} min`, x(tick), height - 3);
  Object.assign(context, { textAlign: "right", textBaseline: "middle" });
  for (const value of [low, 0, high]) {
    context.fillStyle = QUIET;
    context.fillText(`${value > 0 ? "+" : ""}${value}`.replace("-", "−"), LEFT - 6, y(value));
    context.fillStyle = value ? "#333b45" : QUIET;
    context.fillRect(LEFT, y(value), width - LEFT - 6, 1);
  }
  for (const line of lines) {
    Object.assign(context, { strokeStyle: line.colour, lineWidth: 2.5, lineJoin: "round" }).beginPath();
    context.setLineDash(line.dashes);
    line.values.forEach((value, i) => {
      if (value === null) return;
      if (typeof line.values[i - 1] !== "number") context.moveTo(x(seconds[i]) - 1, y(value));
      context.lineTo(x(seconds[i]), y(value));
    });
    context.stroke();
  }
}
