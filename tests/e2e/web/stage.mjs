// A server behind a tunnel, and a browser. web.rs provides the team, and names the programs.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { connect, createServer } from "node:net";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

const { NBS, CHROMIUM } = process.env;
// Unlike `import`, it looks in NODE_PATH.
const { chromium } = createRequire(import.meta.url)("playwright-core");

/** Returns what the command printed. */
export const nbs = async (...args) => (await promisify(execFile)(NBS, args)).stdout;

/** The tunnel keeps its address while servers come and go, each on a port of its own. */
export class Site {
  /** While this is set, the answer to a post is lost on its way back. */
  losesAnswers = false;
  #server;
  #port;
  #tunnel = createServer((near) => this.#carry(near));

  async open() {
    await once(this.#tunnel.listen(0, "127.0.0.1").unref(), "listening");
    await this.start();
  }

  async start() {
    this.#server = spawn(NBS, ["serve", "--listen", "0"], { stdio: ["ignore", "pipe", "inherit"] });
    const [greeting] = await once(createInterface(this.#server.stdout), "line");
    this.#port = Number(greeting.split(":").at(-1));
  }

  async kill() {
    this.#port = undefined;
    if (this.#server.kill("SIGKILL")) await once(this.#server, "exit");
  }

  /** The link in this text, by way of the tunnel. */
  link(text) {
    return `http://localhost:${this.#tunnel.address().port}${text.match(/\/link\/\S+/)[0]}`;
  }

  #carry(near) {
    if (!this.#port) return near.destroy();
    const far = connect(this.#port, "127.0.0.1");
    near.pipe(far);
    far.on("data", (bytes) => (this.losesAnswers && bytes.includes('"warning"') ? near.destroy() : near.write(bytes)));
    near.on("error", () => {}).on("close", () => far.destroy());
    far.on("error", () => {}).on("close", () => near.end());
  }
}

export const launch = () => chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });

/** A new person's page, signed in by the link. Its errors and breaches of the policy go to `faults`. */
export async function visit(browser, link, faults, options) {
  const page = await browser.newPage(options);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => faults.push(`an alert: ${dialog.message()}`));
  await page.exposeFunction("report", (fault) => faults.push(fault));
  await page.addInitScript(() => addEventListener("securitypolicyviolation", (it) => report(it.violatedDirective)));
  await page.goto(link);
  await page.getByRole("button").press("Enter");
  await page.locator("#team").waitFor();
  return page;
}
