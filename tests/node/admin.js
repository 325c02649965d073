// What the browser scenarios of the admin pages share. `tests/tests/admin/browser.rs` starts them.

import assert from "node:assert/strict";
import { once } from "node:events";
import axe from "axe-core";
import { chromium } from "playwright-core";

/** Runs `scenario` on a page. A script error or a breach of the content policy fails it.
 * A form with an error comes with status 400, which the browser logs, so that is `expected`. */
export async function inBrowser(scenario, options = {}, expected = /status of 40/) {
  const browser = await chromium.launch({
    executablePath: "/usr/bin/chromium",
    // In another locale Chromium cannot name a download outside ASCII.
    env: { ...process.env, LC_ALL: "C.UTF-8" },
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  try {
    const context = await browser.newContext({ baseURL: process.env.ADMIN_URL, ...options });
    const page = await context.newPage();
    context.setDefaultTimeout(50_000);
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => {
      if (!expected.test(message.text())) faults.push(message.text());
    });
    await scenario(page);
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
    process.stdin.destroy();
  }
}

export async function signIn(page) {
  await page.goto("/");
  await page.getByLabel("Admin token").fill(process.env.ADMIN_TOKEN);
  await press(page, "Sign in");
}

/** Presses a button or link that leads to another page, and waits for that page. */
export async function press(page, name, within = page) {
  const role = (kind) => within.getByRole(kind, { name, exact: true });
  await Promise.all([page.waitForEvent("load"), role("button").or(role("link")).first().click()]);
}

export async function pressAndConfirm(page, name, within = page) {
  await within.getByRole("button", { name, exact: true }).click();
  await checkAccess(page);
  await press(page, name, page.getByRole("alertdialog"));
}

export async function shows(locator, pattern) {
  assert.match((await locator.innerText()).replace(/\s+/g, " "), pattern);
}

export async function type(page, values) {
  for (const [label, value] of Object.entries(values)) {
    await page.getByLabel(label, { exact: true }).fill(value);
  }
}

export async function holds(page, values) {
  for (const [label, value] of Object.entries(values)) {
    assert.equal(await page.getByLabel(label, { exact: true }).inputValue(), value);
  }
}

export async function refused(page, values, button, error) {
  await type(page, values);
  await press(page, button);
  await shows(page.getByRole("alert").first(), error);
  await holds(page, values);
}

/** Calls the JSON API, as another admin would. */
export async function api(method, path, body) {
  const response = await fetch(`${process.env.ADMIN_URL}/admin/v1/${path}`, {
    method,
    headers: {
      authorization: `Bearer ${process.env.ADMIN_TOKEN}`,
      "content-type": "application/json",
    },
    body: JSON.stringify(body),
  });
  const text = await response.text();
  assert(response.ok, text);
  return text && JSON.parse(text);
}

/** Leaves a picture of the page in `target/tmp/admin`. */
export async function picture(page, name) {
  await page.screenshot({ path: `${process.env.PICTURES}/${name}.png`, fullPage: true });
}

/** Fails on any finding of axe, however slight, and on a page wider than its window. */
export async function checkAccess(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run());
  const findings = violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`);
  assert.deepEqual(findings, [], page.url());
  const overflow = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  assert(overflow <= 0, `${page.url()} scrolls sideways`);
}

/** Hands `news` to the test, and waits until it has done its part. */
export async function pause(step, news = "") {
  console.log(`${news}\tpaused at ${step}`);
  await once(process.stdin, "data");
}
