// Asking the person, and telling them.

import { byId, h } from "./dom.js";

const TOAST_MS = 5000;
let toastTimer = 0;

/**
 * Resolves to the key of the choice that was made, or to "" if none was.
 * @param {string} question
 * @param {import("./dom.js").Child[]} body
 * @param {Record<string, string>} [choices] Their labels. The last is the one that goes ahead.
 * @returns {Promise<string>}
 */
export function ask(question, body, choices = {}) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
  if (dialog.open) return Promise.resolve("");
  const buttons = Object.entries(choices).map(([value, label]) => h("button", { value }, label));
  buttons.at(-1)?.classList.add("primary");
  // The focus starts at the top, so that no key that was meant for something else says yes, and
  // the buttons are below all that there is to read.
  dialog.replaceChildren(
    h("h2", { id: "question", tabindex: "-1", autofocus: true }, question),
    h("div", {}, body),
    h("form", { method: "dialog" }, h("button", {}, buttons.length ? "Cancel" : "Close"), buttons),
  );
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true });
  });
}

/** @param {string | Error} news */
export function tell(news) {
  const toast = byId("toast");
  const isError = news instanceof Error;
  toast.textContent = isError ? news.message : news;
  toast.classList.toggle("error", isError);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), isError ? 3 * TOAST_MS : TOAST_MS);
}
