// The page: who is here, the workspace's teams, and the keys.

import { call, enter, follow } from "./api.js";
import { ask, tell } from "./dialog.js";
import { byId, h, show } from "./dom.js";
import { VIEWS, place, towards } from "./place.js";
import { OpenTeam } from "./team.js";
import * as views from "./views.js";

/** @import { Listed, Workspace } from "./types.d.ts" */

const KEYS = [
  ["Tab", "The next control; Enter works it"],
  ["1 to 6", "Agents, chat, screen, tasks, tokens, restarts"],
  ["j k", "The next or the previous agent"],
  ["c", "Write a post: Enter sends, and Shift-Enter begins a line"],
  ["Esc", "Leave the post, or close a dialog"],
  ["?", "These keys"],
];

/** @type {Listed[] | undefined} */
let teams;
/** @type {OpenTeam | undefined} */
let open;
let maySteer = false;

async function start() {
  /** @type {Workspace[]} */
  const workspaces = await call("/api/workspaces");
  const offered = workspaces.map(({ id, name, archived }) => h("option", { value: id }, name, archived && " (archived)"));
  const choice = /** @type {HTMLSelectElement} */ (byId("workspace"));
  choice.append(...offered);
  choice.value = "";
  choice.addEventListener("change", () => location.assign(`/?${new URLSearchParams({ workspace: choice.value })}`));

  const { user, workspace, role } = await enter();
  choice.value = workspace;
  maySteer = role === "admin" || role === "owner";
  show("who", `${user.name} · ${role}`);
  follow("/api/teams/live", new AbortController().signal, {
    teams: (listed) => {
      teams = listed;
      draw();
    },
  });
}

function draw() {
  if (!teams) return;
  /** @param {string | undefined} key */
  const find = (key) => teams?.find((team) => team.key === key);
  const wanted = find(place().team) ?? find(open?.listed.key) ?? teams.find((team) => team.is_up) ?? teams.at(0);
  if (wanted?.key !== open?.listed.key) {
    open?.close();
    open = wanted && new OpenTeam(wanted, maySteer);
  }
  if (wanted) history.replaceState(null, "", towards({ team: wanted.key }));
  byId("team").hidden = !open;
  show("vacancy", !open && views.note("This workspace has no teams. `nbs-team up` starts one."));
  show("teams", views.teams(teams, wanted?.key));
  open?.draw();
}

/** @param {string} action */
async function act(action) {
  if (action !== "keys") return open?.act(action);
  await ask("Keys", [h("dl", {}, KEYS.flatMap(([key, meaning]) => [h("dt", {}, key), h("dd", {}, meaning)]))]);
}

/** @param {string | undefined} view */
function go(view) {
  if (!view) return;
  history.pushState(null, "", towards({ view }));
  draw();
}

/** @param {KeyboardEvent} event */
function press(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (target instanceof HTMLTextAreaElement || target instanceof HTMLSelectElement) {
    if (key === "Escape") byId("scroll").focus();
  } else if (key === "c") {
    event.preventDefault();
    if (!byId("chat").checkVisibility()) go("chat");
    document.getElementById("draft")?.focus();
  } else if (key === "?") act("keys");
  else if (key === "j" || key === "k") open?.step(key === "j" ? 1 : -1);
  else go(VIEWS[Number(key) - 1]);
}

addEventListener("click", ({ target }) => {
  const action = target instanceof Element && target.closest("[data-do]")?.getAttribute("data-do");
  if (action) act(action).catch(tell);
});
addEventListener("keydown", press);
addEventListener("hashchange", draw);
matchMedia("(width >= 1000px)").addEventListener("change", draw);
start().catch((error) => show("banner", error.message));
