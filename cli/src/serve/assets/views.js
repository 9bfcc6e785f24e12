// What the server says of a team, as elements. Nothing here has state.

import { badge, h, handle, moment, plural, styled } from "./dom.js";
import { towards } from "./place.js";

/** @import { Agent, Branch, Listed, Restarts, Screen, Standing, Status, Tasks, Tokens } from "./types.d.ts" */

const HOUR_MS = 3600 * 1000;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {string} text What is in backticks is a command. */
export const note = (text) =>
  h("p", { class: "note" }, text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part)));

/**
 * @param {string} action
 * @param {string} label
 * @param {string} [look]
 */
const button = (action, label, look) => h("button", { "data-do": action, class: look }, label);

/**
 * @param {Listed[]} listed
 * @param {string} [current]
 */
export function teams(listed, current) {
  return listed.map(({ key, name, root, is_up }) =>
    h(
      "a",
      { href: `#${new URLSearchParams({ team: key })}`, title: root, "aria-current": key === current },
      h("span", { class: "dot", role: "img", "aria-label": is_up ? "up" : "down", "data-state": is_up ? "up" : "down" }),
      name,
      h("small", {}, root.split("/").at(-1)),
    ),
  );
}

/**
 * @param {Listed} team
 * @param {Standing} standing
 * @param {boolean} maySteer
 */
export function heading(team, { link, cause, status }, maySteer) {
  const isPaused = link === "up" && status?.paused;
  return [
    h("h1", {}, team.name),
    badge(isPaused ? "paused" : link),
    h("span", { class: "quiet" }, cause ?? (isPaused && status?.pause_reason || team.root)),
    maySteer && link === "up" && (isPaused ? button("resume", "Resume", "primary") : button("pause", "Pause")),
  ];
}

/**
 * @param {Standing} standing
 * @param {Agent} [current]
 */
export function tree({ link, status }, current) {
  if (!status) return note(link === "down" ? "The team is down. `nbs-team up` starts it." : "Waiting for the runtime.");
  const unplaced = new Map(status.agents.map((agent) => [agent.name, agent]));
  /** @type {(branch: Branch) => HTMLElement | undefined} */
  const draw = (branch) => {
    if ("group" in branch) {
      const { name, strategy, children } = branch.group;
      const label = h("p", { class: "group" }, name, h("small", {}, strategy));
      return h("li", {}, label, h("ul", {}, children.map(draw)));
    }
    const agent = unplaced.get(branch.agent);
    unplaced.delete(branch.agent);
    return agent && h("li", {}, card(agent, agent === current));
  };
  return h("ul", {}, draw(status.tree), [...unplaced.keys()].map((agent) => draw({ agent })));
}

/**
 * @param {Agent} agent
 * @param {boolean} isCurrent
 */
function card({ name, backend, state, reason, restarts, unread }, isCurrent) {
  // Most plain commands never read the chat.
  const isBehind = unread > 0 && backend !== "command";
  const facts = [backend, restarts > 0 && plural(restarts, "restart"), isBehind && `${unread} unread`];
  return h(
    "a",
    { class: "card", href: towards({ agent: name, view: "screen" }), "aria-current": isCurrent, "data-state": state },
    handle(name),
    badge(state),
    h("small", {}, facts.filter(Boolean).join(" · ")),
    reason && h("span", { class: "reason" }, reason),
  );
}

/**
 * @param {Agent | undefined} agent
 * @param {boolean} maySteer
 */
export function agentBar(agent, maySteer) {
  if (!agent) return note("There is no agent to watch.");
  const isDown = agent.pid === null && ["stopped", "failed"].includes(agent.state);
  const controls = [
    button("kick", "Kick"),
    isDown ? button("start", "Start") : button("stop", "Stop"),
    agent.state === "blocked" && button("review", "Review request", "primary"),
  ];
  return [
    h("h2", {}, handle(agent.name)),
    badge(agent.state),
    h("span", { class: "quiet" }, agent.pid !== null && `pid ${agent.pid}`),
    maySteer && h("span", { class: "controls" }, controls),
    agent.reason && h("p", { class: "reason", "data-state": agent.state }, agent.reason),
  ];
}

/** @param {Screen} screen */
export function terminal(screen) {
  if ("fault" in screen) return note(`There is no screen: ${screen.fault}`);
  const written = screen.rows.slice(0, screen.rows.findLastIndex((row) => row.some(([text]) => text)) + 1);
  const rows = written.map((row) => {
    const runs = row.map(([text, ink, paper, looks]) =>
      styled(h("span", { class: looks.join(" ") }, text), { "--ink": ink, "--paper": paper }),
    );
    return h("div", {}, runs);
  });
  // In steps, so that the type does not change its size with every line.
  const widest = Math.max(...written.map((row) => row.reduce((sum, [text]) => sum + text.length, 0)), 1);
  return styled(h("div", { class: "rows" }, rows), { "--columns": 40 * Math.ceil(widest / 40) });
}

/** @param {Tasks} board */
export function tasks({ shown, count, fault }) {
  if (count === 0) return note(fault ?? "There are no tasks. `nbs task add` makes one.");
  const rows = shown.map(({ id, title, detail, state, holder, assignee, after }) => {
    const facts = [holder ? `held by ${holder}` : assignee && `for ${assignee}`, after.length && `after #${after.join(", #")}`];
    return h(
      "li",
      {},
      h("span", { class: "quiet" }, `#${id}`),
      h("div", {}, h("bdi", {}, title), h("small", {}, facts.filter(Boolean).join(" · ")), h("small", {}, detail)),
      badge(state === "blocked" ? "waiting" : state),
    );
  });
  return [h("ul", { class: "list" }, rows), count > shown.length && note(`\`nbs task list\` has ${count - shown.length} more.`)];
}

/** @param {Status | null} status */
export function tokens(status) {
  /** @type {(keyof Tokens)[]} */
  const kinds = ["input", "output", "cached"];
  /** @param {Agent} agent */
  const charged = ({ tokens }) => tokens.input + tokens.output;
  const users = (status?.agents ?? []).filter(charged).toSorted((a, b) => charged(b) - charged(a));
  if (users.length === 0) return note("No tokens have been used.");
  /** @param {(kind: keyof Tokens) => number} count */
  const cells = (count) => kinds.map((kind) => h("td", { title: count(kind).toLocaleString() }, COMPACT.format(count(kind))));
  const rows = users.map((agent) => {
    const bar = styled(h("div", { class: "bar" }), { "--share": charged(agent) / charged(users[0]) });
    return h("tr", {}, h("th", {}, handle(agent.name), bar), cells((kind) => agent.tokens[kind]));
  });
  const totals = cells((kind) => users.reduce((sum, agent) => sum + agent.tokens[kind], 0));
  return [
    h(
      "table",
      { class: "figures" },
      h("thead", {}, h("tr", {}, ["agent", ...kinds].map((title) => h("th", {}, title)))),
      h("tbody", {}, rows),
      h("tfoot", {}, h("tr", {}, h("th", {}, "Team"), totals)),
    ),
    note("Input and output count against a budget. Cached input does not."),
  ];
}

/** @param {Restarts} history */
export function restarts({ shown, count, runtime }) {
  const now = Date.now();
  const summary = note(`${plural(count, "restart")} of agents in the last day, and ${runtime} of the runtime.`);
  if (shown.length === 0) return summary;
  // The axis reaches back an hour, or as many as it takes.
  const hours = Math.max(1, Math.ceil((now - Date.parse(shown[shown.length - 1].time)) / HOUR_MS));
  const lanes = [...Map.groupBy(shown, ({ agent }) => agent)].flatMap(([agent, own]) => {
    const marks = own.map(({ time, cause }) => {
      const age = (now - Date.parse(time)) / HOUR_MS / hours;
      return styled(h("i", { title: cause }), { "--age": Math.max(0, age).toFixed(3) });
    });
    return [handle(agent), h("div", { class: "lane" }, marks)];
  });
  const axis = h("div", { class: "axis" }, h("span", {}, `${plural(hours, "hour")} ago`), h("span", {}, "now"));
  const rows = shown.map(({ agent, time, cause }) => h("li", {}, h("div", {}, handle(agent), ` ${cause}`), moment(time)));
  return [h("div", { class: "lanes", "aria-hidden": true }, lanes, axis), summary, h("ul", { class: "list" }, rows)];
}
