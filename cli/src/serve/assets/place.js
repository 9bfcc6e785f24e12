// What is being looked at. It lives in the address, so links, reloads and Back all work.

export const VIEWS = ["agents", "chat", "screen", "tasks", "tokens", "restarts"];

/** @returns {{ team?: string, agent?: string, view?: string }} */
export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/**
 * The address of this place with some of it changed.
 * @param {Record<string, string>} change
 */
export const towards = (change) => `#${new URLSearchParams({ ...place(), ...change })}`;
