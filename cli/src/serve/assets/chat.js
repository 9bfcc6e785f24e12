// A team's chat: a run of posts with no hole and no double, and the posts that are yet to be stored.

import { Refusal, call } from "./api.js";
import { tell } from "./dialog.js";
import { byId, h, handle, moment, show } from "./dom.js";

/** @import { Post } from "./types.d.ts" */

/** While the newest post is in view, no more than this many are kept. */
const POSTS_KEPT = 500;
/** A server hangs up on a request that is far too long, which would look like a reason to try again. */
const LONGEST_POST = 786_000;
const RETRY_MS = 1000;

const scroll = byId("scroll");
const posts = byId("posts");

// The list is laid out from the bottom, so it stays there by itself.
const isFollowing = () => scroll.scrollTop > -40;

export class Log {
  #path;
  #edition = "";
  /** The numbers that the posts on the page cover. */
  #start = 0;
  #end = 0;

  /** @param {string} path The team's. */
  constructor(path) {
    this.#path = path;
    this.#clear(0);
  }

  /**
   * A new edition means that posts may have been changed.
   * @param {string} edition
   */
  open(edition) {
    if (edition !== this.#edition) this.#clear(0);
    this.#edition = edition;
  }

  /** @param {Post} post */
  add(post) {
    if (post.number < this.#end) return;
    // More came than the server keeps at hand. Those are now among the older posts.
    if (post.from > this.#end) this.#clear(post.from);
    this.#end = post.number + 1;
    posts.append(article(post));
    while (posts.childElementCount > POSTS_KEPT && isFollowing()) {
      this.#startAt(Number(posts.firstElementChild?.getAttribute("data-number")) + 1);
      posts.firstElementChild?.remove();
    }
  }

  /** @param {AbortSignal} left */
  async showOlder(left) {
    const [edition, before] = [this.#edition, this.#start];
    /** @type {{ from: number, posts: Post[] }} */
    const page = await call(`${this.#path}/posts?before=${before}`);
    if (left.aborted || edition !== this.#edition || before !== this.#start) return;
    posts.prepend(...page.posts.map(article));
    this.#startAt(page.from);
    if (page.from === 0) scroll.focus();
  }

  /** @param {number} number */
  #clear(number) {
    posts.replaceChildren();
    this.#end = number;
    this.#startAt(number);
  }

  /** @param {number} number */
  #startAt(number) {
    this.#start = number;
    byId("older").hidden = number === 0;
  }
}

/**
 * Sends posts in order, each until the server has answered. A post's key lets the server tell a
 * second try from a second post. They outlast a reload.
 */
export class Outbox {
  #path;
  #left;
  /** @type {{ key: string, text: string }[]} */
  #queue;
  #isSending = false;
  #draft = /** @type {HTMLTextAreaElement} */ (
    h("textarea", { id: "draft", rows: "1", "aria-label": "Message", placeholder: "Write to the team", enterkeyhint: "send" })
  );

  /**
   * @param {string} path The team's.
   * @param {AbortSignal} left
   */
  constructor(path, left) {
    this.#path = `${path}/posts`;
    this.#left = left;
    const saved = JSON.parse(sessionStorage.getItem(this.#path) ?? "{}");
    this.#queue = saved.queue ?? [];
    this.#draft.value = saved.draft ?? "";

    const form = h("form", {}, this.#draft, h("button", { class: "primary" }, "Post"));
    form.addEventListener("submit", (event) => this.#submit(event));
    this.#draft.addEventListener("input", () => this.#save());
    this.#draft.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !event.shiftKey && !event.isComposing) this.#submit(event);
    });
    byId("desk").replaceChildren(form);
    this.#send();
  }

  /** @param {Event} event */
  #submit(event) {
    event.preventDefault();
    if (!this.#draft.value.trim()) return;
    if (new Blob([this.#draft.value]).size > LONGEST_POST) {
      return tell(new Error(`the message is over ${LONGEST_POST} bytes\nhelp: put it in a file and send the path`));
    }
    this.#queue.push({ key: crypto.getRandomValues(new Uint8Array(16)).toHex(), text: this.#draft.value });
    this.#draft.value = "";
    scroll.scrollTop = 0;
    this.#send();
  }

  async #send() {
    this.#save();
    if (this.#isSending) return;
    this.#isSending = true;
    while (this.#queue.length > 0 && !this.#left.aborted) {
      const post = this.#queue[0];
      try {
        const { warning } = await call(this.#path, post);
        if (warning) tell(warning);
      } catch (error) {
        if (!(error instanceof Refusal)) {
          await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
          continue;
        }
        tell(error);
        this.#draft.value = [post.text, this.#draft.value].filter(Boolean).join("\n");
      }
      this.#queue.shift();
      this.#save();
    }
    this.#isSending = false;
  }

  #save() {
    if (this.#left.aborted) return;
    show("unsent", this.#queue.map(({ text }) => h("article", {}, h("small", {}, "Sending…"), h("p", {}, text))));
    try {
      sessionStorage.setItem(this.#path, JSON.stringify({ queue: this.#queue, draft: this.#draft.value }));
    } catch {
      // The storage is full, which matters only to a reload.
    }
  }
}

/** @param {Post} post */
function article({ number, sender, time, body }) {
  const root = h("div", { class: "prose", dir: "auto" });
  let parent = root;
  for (const mark of body) {
    if (mark === null) parent = parent.parentElement ?? root;
    else if (typeof mark === "string") parent.append(parent.closest("pre, code") ? mark : h("span", {}, withMentions(mark)));
    else parent = parent.appendChild(h(mark.tag, { start: mark.start?.toString() }));
  }
  return h("article", { "data-number": String(number) }, h("header", {}, handle(sender), time && moment(time)), root);
}

/** @param {string} text */
function withMentions(text) {
  return text.split(/(?<![\w@])(@[\w-]+)/).map((part, index) => (index % 2 ? h("mark", {}, part) : part));
}
