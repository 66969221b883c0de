// How much the page can afford for each frame. On a slow network or computer, a fresh and fluent map matters more
// than a sharp picture and smooth borders.

const LATE_MS = 150;
const HURRY_MS = 5000;
const FLUENT_HZ = 60;
const FAST_SOURCE_HZ = 35; // A slower source is worth seeing sharp, for as long as it is not late.
const ENOUGH = 0.95;
const COUNT_MS = 700;
const FIRST_RETRY_MS = 15_000;

let lateFrames = 0;
let hurryUntil = 0;
/** 1 gives up the sharp picture, and 2 the smooth borders too. */
let thrift = 0;
let [retryAt, retryMs] = [0, FIRST_RETRY_MS];
let [countedSince, counted, slowestHz] = [0, 0, 0];

export function quality() {
  const level = performance.now() < hurryUntil ? 2 : thrift;
  return { sharp: level < 1, smooth: level < 2 };
}

/** @param {number} ageMs On arrival. @param {number} sourceHz How many maps a second the service makes. */
export function noteFrame(ageMs, sourceHz) {
  const now = performance.now();
  lateFrames = ageMs > LATE_MS ? lateFrames + 1 : 0;
  if (lateFrames > 2) hurryUntil = now + HURRY_MS; // One stall delays the two frames that are under way.
  counted++;
  slowestHz = Math.min(slowestHz, sourceHz);
  const elapsed = now - countedSince;
  if (elapsed < COUNT_MS) return;
  const paused = elapsed > 2 * COUNT_MS;
  const due = (Math.min(slowestHz, FLUENT_HZ) * elapsed) / 1000;
  const behind = slowestHz > FAST_SOURCE_HZ && !paused && counted + 1 < ENOUGH * due;
  [countedSince, counted, slowestHz] = [now, 0, sourceHz];
  if (behind) {
    [thrift, retryAt] = [Math.min(thrift + 1, 2), now + retryMs];
  } else if (thrift && now > retryAt) {
    // Each try waits twice as long as the last, so that the picture does not keep changing its look.
    [thrift, retryMs] = [0, 2 * retryMs];
  }
}
