// Building elements. Every string becomes a text node or an attribute's value, and never markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @param {string} tag
 * @param {Record<string, string | boolean | undefined>} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value) element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) {
    if (child) element.append(child);
  }
  return element;
}

/**
 * Sets styles through the object model, which the security policy allows.
 * @param {HTMLElement} element
 * @param {Record<string, string | number | null>} properties
 */
export function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) {
    if (value !== null) element.style.setProperty(name, String(value));
  }
  return element;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Gives an element these children. What is unchanged stays, with its focus and selection.
 * @param {string} id
 * @param {(Child | Child[])[]} children
 */
export function show(id, ...children) {
  patch(byId(id), h("div", {}, ...children));
}

/**
 * @param {Element} parent
 * @param {Element} model
 */
function patch(parent, model) {
  const wanted = [...model.childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
  for (const [index, node] of wanted.entries()) {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) continue;
    else if (old instanceof HTMLElement && node instanceof HTMLElement && old.tagName === node.tagName) {
      copyAttributes(node, old);
      patch(old, node);
    } else old.replaceWith(node);
  }
}

/**
 * @param {HTMLElement} from
 * @param {HTMLElement} to
 */
function copyAttributes(from, to) {
  for (const name of to.getAttributeNames()) {
    if (!from.hasAttribute(name)) to.removeAttribute(name);
  }
  for (const { name, value } of from.attributes) {
    if (name === "style") to.style.cssText = value;
    else to.setAttribute(name, value);
  }
}

/**
 * A name, in a colour of its own.
 * @param {string} name
 */
export function handle(name) {
  // Red is left for the runtime's alerts.
  const hash = [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 293, 0);
  const hue = name.startsWith("[") ? 20 : 50 + hash;
  return styled(h("bdi", { class: "handle" }, name), { "--hue": hue });
}

/** @param {string} state */
export const badge = (state) => h("span", { class: "badge", "data-state": state }, state);

/**
 * The time of day, with the date unless it is today's.
 * @param {string} timestamp
 */
export function moment(timestamp) {
  const time = new Date(timestamp);
  const isToday = time.toDateString() === new Date().toDateString();
  const text = time.toLocaleString([], { timeStyle: "short", dateStyle: isToday ? undefined : "medium" });
  return h("time", { datetime: timestamp, title: time.toLocaleString() }, text);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
