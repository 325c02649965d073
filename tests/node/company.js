// What the scenarios of signing in share. `tests/tests/company/sign_in.rs` starts them.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { checkAccess, inBrowser, press } from "./admin.js";
import { startIdentityProvider } from "./identity-provider.js";

const { env } = process;

/** Starts the provider, and has the test start a server for it. */
export async function startCompany() {
  const provider = await startIdentityProvider();
  console.log(`issuer ${provider.issuer} is up`);
  const [settings] = await once(process.stdin, "data");
  Object.assign(env, JSON.parse(settings));
  provider.serve([`${env.GATEWAY}/v1/sign-in/callback`, `${env.ADMIN_URL}/sign-in/callback`]);
  return provider;
}

/** Runs `scenario` in a browser. */
export async function inCompany(scenario) {
  const provider = await startCompany();
  await inBrowser((page) => scenario(page, provider), { ignoreHTTPSErrors: true });
  process.exit(0);
}

/** A machine with the client and no login. */
export class Machine {
  home = mkdtempSync(`${env.SCRATCH}/home-`);

  start(...words) {
    const child = spawn(env.CLIENT, words, {
      cwd: env.PROJECT,
      env: { PATH: env.PATH, HOME: this.home, GATEWAY_CA_CERT: env.CA_CERT },
      stdio: ["ignore", "pipe", "pipe"],
    });
    const run = { output: "", stop: () => child.kill() };
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (data) => {
        run.output += data;
      });
    }
    run.ended = once(child, "close").then(([status]) => ({ status, output: run.output }));
    return run;
  }

  async run(...words) {
    const { status, output } = await this.start(...words).ended;
    assert.equal(status, 0, output);
    return output;
  }

  /** Starts `login`, and gives it with the address and the code that it shows. */
  async login() {
    const run = this.start("login", env.GATEWAY);
    const [address, code] = await until(() => run.output.match(/http\S+\?code=(\S+)(?=\n)/));
    return Object.assign(run, { address, code });
  }
}

/** From a page that asks for a yes, through the provider, as someone who is not signed in there. */
export async function confirmAs(page, account, button = "Yes, sign in") {
  await page.context().clearCookies();
  await checkAccess(page);
  await press(page, button);
  await page.getByLabel("Account").fill(account);
  await press(page, "Log in");
}

export async function signInAs(page, account) {
  const machine = new Machine();
  const login = await machine.login();
  await page.goto(login.address);
  await confirmAs(page, account);
  return { machine, ...(await login.ended) };
}

export async function until(look) {
  for (const end = Date.now() + 50_000; Date.now() < end; await sleep(100)) {
    const found = await look();
    if (found) return found;
  }
  assert.fail(`never true: ${look}`);
}
