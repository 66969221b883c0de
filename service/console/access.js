// The token, and what it allows.

import { ask, byId, onClick, write } from "./dom.js";
import { store, update, watch } from "./store.js";

/** A header cannot carry other characters, and no token has any. @param {string} given */
const keep = (given) => sessionStorage.setItem("token", given.replace(/[^\w-]/g, "") || "-");

const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  keep(given);
  history.replaceState(null, "", location.pathname);
}

export const token = () => sessionStorage.getItem("token");

/** @type {Promise<void> | null} */
let checking = null;

/** Finds out what the token allows, and asks for another while the server refuses it. One check at a time. */
export function checkAccess() {
  checking ??= check().finally(() => {
    checking = null;
  });
  return checking;
}

async function check() {
  for (let mayAsk = store.access !== "refused"; ; ) {
    const grant = await grantFor(token()).catch(() => undefined);
    if (grant === undefined) return;
    update({ access: grant ? (grant.controls ? "control" : "watch") : "refused" });
    byId("sign-out").hidden = !grant?.uses_tokens;
    if (grant || !mayAsk) return;
    const typed = await askForToken(token() ? "That token is wrong. Try again." : "Enter the watch or control token");
    if (typed === null) mayAsk = false;
    else keep(typed);
  }
}

/** Null if it is refused. @param {string | null} candidate @returns {Promise<Grant | null>} */
async function grantFor(candidate) {
  const response = await fetch("v1/access", { headers: candidate ? { Authorization: `Bearer ${candidate}` } : {} });
  if (response.status === 401) return null;
  if (!response.ok) throw new Error("the server does not answer");
  return response.json();
}

/** @param {string} question */
const askForToken = async (question) =>
  (await ask(question, "Connect", [{ placeholder: "Token", type: "password", required: true }]))?.[0] ?? null;

// A wrong token must not cost a watcher the one that works.
onClick(byId("sign-in"), async () => {
  const before = token();
  const typed = await askForToken(
    before && store.access === "watch" ? "Enter the control token" : "Enter the watch or control token",
  );
  if (typed === null) return;
  keep(typed);
  const grant = await grantFor(token());
  if (!grant && before) keep(before);
  if (!grant) throw new Error("that token is wrong");
  await checkAccess();
});

onClick(byId("sign-out"), () => {
  sessionStorage.removeItem("token");
  location.reload();
});

const REFUSED = "this screen needs a token";
watch(
  () => [store.access, store.reason],
  () => {
    document.body.classList.toggle("watching", store.access === "watch");
    byId("sign-in").hidden = store.access === "control";
    write(byId("sign-in"), store.access === "watch" ? "Watching only · Take control" : "Sign in");
    if (store.access === "refused" && store.reason !== REFUSED) update({ reason: REFUSED });
  },
);

// After a restart the tokens may be others.
watch(
  () => [!store.state],
  () => checkAccess(),
);
