// Before and after: an earlier snapshot's tumour, outlined where that tissue lies now.

import { call, Refusal } from "./api.js";
import { attempt, clock, make, percent, press, sentence, write } from "./dom.js";
import "./stage.js";
import { shown, store, watch } from "./store.js";
import { addTab } from "./tabs.js";

const SVG = "http://www.w3.org/2000/svg";
const PAUSE_MS = 150;
const PATIENCE_MS = 1000;

const [choices, note] = [make("div", "row scroll"), make("p", "")];
const areas = Object.assign(make("dl", ""), { id: "areas" });
addTab("compare", "view").append(
  make("div", "group grow", make("h2", "", "Outline the tumour as it was at"), choices, note),
  make("div", "group", areas),
);

const drawings = [...document.querySelectorAll(".layers")].map((layers) => {
  const drawing = layers.appendChild(document.createElementNS(SVG, "svg"));
  drawing.setAttribute("class", "earlier");
  drawing.append(document.createElementNS(SVG, "path"), document.createElementNS(SVG, "path"));
  return drawing;
});

/** The snapshot that is outlined. @type {{name: string} | null} */
let chosen = null;

/** @param {BeforeAndAfter | null} found @param {string} [problem] */
function show(found, problem = "") {
  const packet = shown();
  const path = (found?.outlines ?? []).map((line) => `M${line.map(([row, column]) => `${column} ${row}`).join("L")}Z`);
  for (const drawing of drawings) {
    drawing.setAttribute("viewBox", `-0.5 -0.5 ${packet?.columns ?? 1} ${packet?.rows ?? 1}`);
    for (const line of drawing.children) line.setAttribute("d", store.overlayHidden ? "" : path.join(""));
  }
  /** @param {number} area */
  const size = (area) => `${area} px${found?.tumour_then ? ` · ${percent(area / found.tumour_then)}` : ""}`;
  const rows = found && {
    "Tumour then": `${found.tumour_then} px`,
    "Tumour now": size(found.tumour_now),
    "Of that, in the outline": size(found.tumour_inside),
    "Unknown in the outline": size(found.unknown_inside),
  };
  areas.replaceChildren(
    ...Object.entries(rows ?? {}).flatMap(([name, area]) => [make("dt", "", name), make("dd", "", area)]),
  );
  const help = choices.children.length
    ? "The dashed outline follows the tissue. Unknown is undecided, glare, or out of the picture: it may be tumour."
    : "Take a snapshot before the resection, to compare with afterwards.";
  write(note, sentence(problem) || help, problem ? "warning" : "");
}

/** @param {{name: string}} mine */
async function follow(mine) {
  while (chosen === mine) {
    const [still, asked] = [store.still, performance.now()];
    const late = setTimeout(() => chosen === mine && show(null), PATIENCE_MS); // An outline must not outlast its frame.
    const query = still ? `?frame=${still.packets[0].frame}` : "";
    const reply =
      still && still.kind !== "FROZEN"
        ? null
        : await call("GET", `tracking/outline/${mine.name}${query}`).catch((error) => error);
    clearTimeout(late);
    if (chosen !== mine) return;
    if (reply instanceof Error) show(null, reply.message);
    else show(still === store.still && performance.now() - asked < PATIENCE_MS ? reply : null);
    await new Promise((resolve) => setTimeout(resolve, reply instanceof Refusal || still ? PATIENCE_MS / 2 : PAUSE_MS));
  }
}

/** @param {string | null} name */
function choose(name) {
  chosen = name ? { name } : null;
  for (const button of choices.querySelectorAll("button")) press(button, button.value === name);
  show(null);
  if (chosen) follow(chosen);
}

async function offer() {
  const id = store.state?.case?.waiting ? null : store.state?.case?.id;
  /** @type {{name: string, case: string | null, captured: string}[]} */
  const all = id ? await call("GET", "snapshots") : [];
  const own = all.filter((snapshot) => snapshot.case === id).reverse();
  choices.replaceChildren(
    ...own.map(({ name, captured }, i) =>
      Object.assign(make("button", "", `${i + 1} · ${clock(captured)}`), {
        value: name,
        onclick: () => choose(chosen?.name === name ? null : name),
      }),
    ),
  );
  choose(own.find(({ name }) => name === chosen?.name)?.name ?? null);
}

watch(
  () => [store.tab === "compare", store.caseId, store.state?.case?.waiting, store.state?.last_snapshot],
  () => (store.tab === "compare" || chosen) && attempt(offer),
);
