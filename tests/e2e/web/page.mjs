// The page, as a person uses it. In the team, `ann` asks permission and `bob` prints markup in red.

import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";

import { Site, launch, nbs, visit } from "./stage.mjs";

const site = new Site();
const faults = [];
process.on("exit", () => site.kill());
await site.open();
const browser = await launch();
const page = await visit(browser, site.link(await nbs("serve", "link")), faults);
after(() => Promise.all([browser.close(), site.kill()]));
afterEach(() => assert.deepEqual(faults.splice(0), []));

const status = async () => JSON.parse(await nbs("team", "status", "--json"));
const chat = `.nbs/chat/${(await status()).team}.chat`;
const say = (text) => nbs("chat", "send", chat, "<i>cy", text);
const sees = (selector, hasText, on = page) => on.locator(selector, { hasText }).first().waitFor();
const press = (name) => page.getByRole("button", { name, exact: true }).click();
/** Without the runtime's alerts. */
const shown = () => page.locator("#posts article", { hasNotText: "[SIDECAR" }).locator(".prose").allTextContents();

test("hostile text stays text", async () => {
  const hostile = `<img src=x onerror=alert(1)><script>alert(2)</script>`;
  await say(`**So** ${hostile} [a](javascript:alert(3))`);
  await nbs("task", "add", hostile);
  await sees("#posts article", `So ${hostile} a (javascript:alert(3))`);
  await sees("#posts .handle", "<i>cy");
  await page.getByRole("link", { name: "tasks" }).click();
  await sees("#tasks li", hostile);
  await page.getByRole("link", { name: "bob" }).click();
  const run = page.locator("#terminal span", { hasText: "<b>red</b>" });
  assert.equal(await run.evaluate((it) => getComputedStyle(it).color), "rgb(240, 113, 124)");
  assert.equal(await page.locator("main :is(img, script, b), #posts :is(a, i)").count(), 0);
});

test("the keyboard posts, kicks, pauses and resumes", async () => {
  const tabTo = async (label) => {
    for (let left = 30; (await page.evaluate(() => document.activeElement.textContent)) !== label; left--) {
      assert.ok(left, `Tab does not reach ${label}`);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  };
  await page.keyboard.type("cjk 42\n");
  await sees("#posts article", "jk 42");
  await page.keyboard.press("Escape");
  await page.keyboard.press("k");
  await sees("#agent", "ann");
  await page.keyboard.press("j");
  await sees("#agent", "bob");

  const { pid } = (await status()).agents[1];
  await tabTo("Kick");
  await sees("dialog", "Kick bob?");
  await page.keyboard.press("Enter");
  await tabTo("Kick");
  await sees("#toast", "Restarted bob.");
  assert.notEqual((await status()).agents[1].pid, pid);
  await page.keyboard.press("6");
  await sees("#restarts li", "bob was kicked");

  await tabTo("Pause");
  await sees("#heading", "paused");
  assert.ok((await status()).paused);
  await page.keyboard.press("Enter");
  await sees("#toast", "Resumed the team.");
});

test("a request is read, and then approved or denied", async () => {
  await page.getByRole("link", { name: "ann" }).click();
  const answer = async (choice, key) => {
    await press("Review request");
    await sees("dialog .request", "Bash: rm <b>\\u{202e}x");
    await press(choice);
    await sees("#terminal", key);
  };
  await answer("Approve once", "key 31");
  await press("Kick");
  await press("Kick and forget");
  await answer("Deny", "key 1b");
});

test("no post is lost or doubled when the server and the runtime restart", async () => {
  const before = await shown();
  site.losesAnswers = true;
  await page.keyboard.type("cunanswered\n");
  await sees("#posts article", "unanswered");
  await site.kill();
  site.losesAnswers = false;
  await sees("#banner", "Reconnecting");
  await say("meanwhile");
  await page.keyboard.type("offline\n");
  await site.start();
  await sees("#posts article", "offline");
  await page.locator("#banner").waitFor({ state: "hidden" });

  process.kill((await status()).runtime_pid, "SIGKILL");
  await nbs("team", "stop", "bob");
  await sees(".card", /bob\s*stopped/);
  assert.deepEqual(await shown(), [...before, "unanswered", "meanwhile", "offline"]);
});

test("more posts than the server keeps at hand are found among the older ones", async () => {
  const before = await shown();
  const burst = Array.from({ length: 105 }, (_, index) => `burst ${index}`);
  await site.kill();
  for (const text of burst) await say(text);
  await site.start();
  await sees("#posts article", burst.at(-1));
  await press("Show older posts");
  await page.locator("#older").waitFor({ state: "hidden" });
  assert.deepEqual(await shown(), [...before, ...burst]);
});

test("a viewer on a phone has every view and no controls, until they are removed", async () => {
  const invitation = await nbs("sb", "workspace", "invite", "personal", "viewer@example.com", "--role", "viewer");
  const phone = await visit(browser, site.link(invitation), faults, { viewport: { width: 360, height: 700 }, isMobile: true });
  await sees(".card", "bob", phone);
  for (const view of ["chat", "screen", "tasks", "tokens", "restarts"]) {
    await phone.getByRole("link", { name: view }).click();
    await phone.locator(`#${view}`).waitFor();
    assert.equal(await phone.evaluate(() => document.documentElement.scrollWidth), 360);
  }
  assert.equal(await phone.locator("main :is(textarea, button:not(#older))").count(), 0);
  const removal = { member: "viewer@example.com" };
  await page.evaluate((body) => fetch("/api/workspace/remove", { method: "POST", body }), JSON.stringify(removal));
  await sees("body", "in no workspace", phone);
});

test("another workspace has other teams, and signing out ends it all", async () => {
  await nbs("sb", "workspace", "create", "Other");
  await page.reload();
  await page.getByLabel("Workspace").selectOption({ label: "Other" });
  await sees("#vacancy", "no teams");
  await press("Sign out");
  await sees("h1", "Signed out");
  assert.equal((await page.goto(new URL("/", page.url()).href)).status(), 401);
});
