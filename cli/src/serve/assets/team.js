// The team that is open: what is known of it, and what the person can do to it.

import { call, follow } from "./api.js";
import { Log, Outbox } from "./chat.js";
import { ask, tell } from "./dialog.js";
import { byId, h, show } from "./dom.js";
import { VIEWS, place, towards } from "./place.js";
import * as views from "./views.js";

/** @import { Agent, Listed, Restarts, Standing } from "./types.d.ts" */

export class OpenTeam {
  listed;
  #path;
  #maySteer;
  #left = new AbortController();
  #log;
  /** @type {Standing} */
  #standing = { link: "connecting", cause: null, status: null };
  /** @type {Restarts} */
  #restarts = { shown: [], count: 0, runtime: 0 };
  /** @type {{ agent?: string, left: AbortController }} */
  #watched = { left: new AbortController() };

  /**
   * @param {Listed} listed
   * @param {boolean} maySteer
   */
  constructor(listed, maySteer) {
    this.listed = listed;
    this.#path = `/api/teams/${listed.key}`;
    this.#maySteer = maySteer;
    this.#log = new Log(this.#path);
    for (const id of ["tasks", "unsent", "chat-fault", "terminal"]) show(id);
    if (maySteer) new Outbox(this.#path, this.#left.signal);
    else show("desk", views.note("Only an admin or the owner can post."));
    follow(`${this.#path}/live`, this.#left.signal, {
      standing: (standing) => {
        this.#standing = standing;
        this.draw();
      },
      restarts: (restarts) => {
        this.#restarts = restarts;
        this.draw();
      },
      tasks: (tasks) => show("tasks", views.tasks(tasks)),
      edition: (edition) => this.#log.open(edition),
      post: (post) => this.#log.add(post),
      "chat-fault": (fault) => show("chat-fault", fault),
    });
  }

  close() {
    this.#left.abort();
    this.#watched.left.abort();
  }

  draw() {
    const { link, status } = this.#standing;
    const agent = this.#agent;
    const view = VIEWS.find((view) => view === place().view) ?? "agents";
    byId("team").dataset.view = view;
    byId("team").dataset.link = link;
    const blocked = status?.agents.filter(({ state }) => state === "blocked").length;
    document.title = `${blocked ? `(${blocked}) ` : ""}${this.listed.name} · nbs`;

    show("heading", views.heading(this.listed, this.#standing, this.#maySteer));
    show("views", VIEWS.map((it) => h("a", { href: towards({ view: it }), "data-view": it, "aria-current": it === view }, it)));
    show("agents", views.tree(this.#standing, agent));
    show("agent", views.agentBar(agent, this.#maySteer && link === "up"));
    show("tokens", views.tokens(status));
    show("restarts", views.restarts(this.#restarts));
    this.#watch(byId("screen").checkVisibility() ? agent?.name : undefined);
  }

  /**
   * Goes to the agent this far down the list.
   * @param {number} distance
   */
  step(distance) {
    const cards = /** @type {HTMLAnchorElement[]} */ ([...byId("agents").querySelectorAll(".card")]);
    cards.at((cards.findIndex((card) => card.ariaCurrent) + distance) % cards.length)?.click();
  }

  /** @param {string} action */
  async act(action) {
    if (action === "older") return this.#log.showOlder(this.#left.signal);
    if (action === "pause" || action === "resume") return tell((await call(`${this.#path}/${action}`, {})).done);
    const agent = this.#agent;
    if (!agent) return;
    const path = this.#pathOf(agent.name);
    const order = await confirmed(action, agent, path);
    if (order) tell((await call(`${path}/${order.verb}`, order.body ?? {})).done);
  }

  get #agent() {
    const agents = this.#standing.status?.agents;
    return agents?.find(({ name }) => name === place().agent) ?? agents?.at(0);
  }

  /** @param {string} agent */
  #pathOf(agent) {
    return `${this.#path}/agents/${encodeURIComponent(agent)}`;
  }

  /** @param {string | undefined} agent */
  #watch(agent) {
    if (agent === this.#watched.agent) return;
    this.#watched.left.abort();
    this.#watched = { agent, left: new AbortController() };
    show("terminal");
    if (agent === undefined) return;
    follow(`${this.#pathOf(agent)}/screen`, this.#watched.left.signal, {
      screen: (screen) => show("terminal", views.terminal(screen)),
    });
  }
}

/**
 * The order that the action comes to, once the person has agreed to it.
 * @param {string} action
 * @param {Agent} agent
 * @param {string} path
 * @returns {Promise<{ verb: string, body?: object } | undefined>}
 */
async function confirmed(action, { name, conversation }, path) {
  const loss = "Its process is ended, with all that it has started.";
  switch (action) {
    case "start":
      return { verb: "start" };
    case "stop": {
      const verb = await ask(`Stop ${name}?`, [`${loss} It stays down until it is started.`], { stop: "Stop" });
      return verb ? { verb } : undefined;
    }
    case "kick": {
      const sequel = conversation ? "It restarts with its conversation." : "It restarts at once.";
      const choices = { ...(conversation && { fresh: "Kick and forget" }), keep: "Kick" };
      const choice = await ask(`Kick ${name}?`, [`${loss} ${sequel}`], choices);
      return choice ? { verb: "kick", body: { fresh: choice === "fresh" } } : undefined;
    }
    case "review": {
      const { request, shown, screen } = await call(`${path}/request`);
      const body = [h("pre", { class: "request" }, shown), h("p", { class: "quiet" }, "Its screen"), h("pre", {}, screen)];
      const verb = await ask(`${name} asks permission`, body, { deny: "Deny", approve: "Approve once" });
      return verb ? { verb, body: { request } } : undefined;
    }
  }
}
