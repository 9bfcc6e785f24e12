// Calling the server, and following what it tells.

import { show } from "./dom.js";

/** @import { Access, Listeners } from "./types.d.ts" */

const FIRST_RETRY_MS = 200;
const LONGEST_RETRY_MS = 3000;

/** The server has answered, and the answer is no. After any other error, it may have acted. */
export class Refusal extends Error {}

let workspace = new URLSearchParams(location.search).get("workspace");
/** @type {Access | undefined} */
let entered;
/** What is wrong with each stream that has trouble. @type {Map<object, string>} */
const troubles = new Map();

/** Keeps the page in the workspace that it opens in, whichever becomes active later. */
export async function enter() {
  /** @type {Access} */
  const access = await call("/api/access");
  workspace = access.workspace;
  return (entered = access);
}

/**
 * A GET, or with a body a POST.
 * @param {string} path
 * @param {object} [body]
 */
export async function call(path, body) {
  const post = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address(path), post);
  if (response.ok) return response.json();
  // A proxy answers for a server that is away.
  if (response.status > 500) throw new Error("The server cannot be reached.");
  const { error } = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  throw new Refusal(error);
}

/**
 * Hands each note to its topic's listener, through any number of broken connections.
 * @param {string} path
 * @param {AbortSignal} left
 * @param {Listeners} listeners
 */
export async function follow(path, left, listeners) {
  /** @param {string | null} trouble */
  const report = (trouble) => {
    if (trouble && !left.aborted) troubles.set(listeners, trouble);
    else troubles.delete(listeners);
    show("banner", troubles.values().next().value);
  };
  left.addEventListener("abort", () => report(null));
  /** @type {Record<string, ((content: any) => void) | undefined>} */
  const topics = { ...listeners, fault: report };

  for (let pause = FIRST_RETRY_MS; !left.aborted; pause = Math.min(2 * pause, LONGEST_RETRY_MS)) {
    const socket = new WebSocket(address(path));
    const ended = new AbortController();
    const signal = AbortSignal.any([left, ended.signal]);
    socket.addEventListener("open", () => report(null), { signal });
    socket.addEventListener("close", () => ended.abort(), { signal });
    socket.addEventListener(
      "message",
      ({ data }) => {
        const [topic, content] = JSON.parse(data);
        pause = FIRST_RETRY_MS;
        topics[topic]?.(content);
      },
      { signal },
    );
    // A connection that has died while a phone slept may never say so.
    document.addEventListener("visibilitychange", () => document.hidden || ended.abort(), { signal });
    addEventListener("online", () => ended.abort(), { signal });
    await new Promise((resolve) => signal.addEventListener("abort", resolve));

    if (socket.readyState !== WebSocket.CLOSED) socket.close();
    else {
      report("The connection is lost. Reconnecting…");
      await new Promise((resolve) => setTimeout(resolve, pause));
      if (await hasAccessChanged()) return location.reload();
    }
  }
}

/** A WebSocket does not say why it was refused. */
async function hasAccessChanged() {
  try {
    return (await call("/api/access")).role !== entered?.role;
  } catch (error) {
    return error instanceof Refusal;
  }
}

/** @param {string} path */
function address(path) {
  const url = new URL(path, location.origin);
  if (workspace) url.searchParams.set("workspace", workspace);
  return url;
}
