// The server's messages are also written for programs. These rules put them into the theatre's words.

/** @param {string} microseconds */
const milliseconds = (microseconds) => `${(Number(microseconds) / 1000).toFixed(1)}\u00a0ms`;

/** @type {[RegExp, (...groups: string[]) => string][]} */
const RULES = [
  [/(?<=^|\s)(?:[A-Za-z]:)?[\\/](?:[^\\/:]+[\\/])+(?=[^\\/:]+:)/g, () => ""], // A file's folders.
  [
    /exposure_us ([\d.]+), not ([\d.]+)/g,
    (_, then, now) => `an exposure of ${milliseconds(then)}, not ${milliseconds(now)}`,
  ],
  [/gain_db ([-\d.]+), not ([-\d.]+)/g, (_, then, now) => `a gain of ${then} dB, not ${now} dB`],
  [/\b(serial|bit)_(number|depth)\b/g, (_, first, second) => `${first} ${second}`],
  [/; it still answers POST \S+/, () => "; choose another"],
  [/classification failed: .*/, () => "classification failed; the service’s log has the cause"],
  [/frame \d+ is no longer kept.*/, () => "that picture is too old; try again, or freeze it first"],
  [/this needs the control token/, () => "this screen only watches; enter the control token to act"],
];

/** @param {string} message */
export const plainly = (message) => RULES.reduce((text, [pattern, words]) => text.replace(pattern, words), message);
