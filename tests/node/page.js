// What the scenarios of the user's page share. `tests/tests/browser` starts them.

import assert from "node:assert/strict";
import { once } from "node:events";
import { checkAccess, inBrowser } from "./admin.js";
import { until } from "./company.js";

export const PHONE = {
  viewport: { width: 390, height: 760 },
  deviceScaleFactor: 2,
  isMobile: true,
  hasTouch: true,
  ignoreHTTPSErrors: true,
};

/** What a browser logs of a refusal or a lost link. */
export const NETWORK_NEWS = /status of 40|net::ERR_|WebSocket (connection|is closed)/;

/** Runs `scenario` on the list of chats, signed in by `link`. */
export async function onPhone(scenario, link = process.env.LINK) {
  const run = async (page) => {
    await signIn(page, link);
    await scenario(page);
  };
  await inBrowser(run, { ...PHONE, baseURL: new URL("/app/", link).href }, NETWORK_NEWS);
  process.exit(0);
}

export async function signIn(page, link) {
  await page.goto(link);
  await button(page, /^Sign in as/).click();
  await page.getByRole("heading", { name: "Chats and jobs" }).waitFor();
}

export function button(page, name) {
  return page.getByRole("button", { name, exact: true });
}

export async function openChat(page, title) {
  await page.getByRole("link", { name: title }).click();
  await isOnline(page);
}

export async function isOnline(page) {
  await page.getByRole("img", { name: "Connected", exact: true }).waitFor();
}

export async function send(page, text, how = "Send") {
  await page.getByRole("textbox", { name: "Prompt" }).fill(text);
  await button(page, how).click();
}

export async function pick(page, name, value) {
  const picker = page.getByRole("combobox", { name, exact: true });
  await picker.selectOption(value);
  await comesTo(() => picker.inputValue(), value);
}

/** Waits for an answer with `text`. */
export async function says(page, text) {
  await page.locator(".answer", { hasText: text }).first().waitFor();
}

export async function finishes(page, text) {
  await says(page, text);
  await page.locator("[role=log][aria-busy=false]").waitFor();
}

export async function sees(page, text) {
  await page.getByText(text).first().waitFor();
}

export async function comesTo(look, expected) {
  let seen;
  await until(async () => {
    seen = await look();
    return JSON.stringify(seen) === JSON.stringify(expected);
  }).catch(() => assert.deepEqual(seen, expected));
}

/** Checks and pictures the screen in light and dark, if the test has a folder for that. */
export async function look(page, name) {
  if (!process.env.PICTURES) return;
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${process.env.PICTURES}/${name}-${colorScheme}.png` });
    await checkAccess(page);
    const isCut = (box) => box.scrollWidth > box.clientWidth;
    for (const box of await page.locator("main, .sheet, .scroller").all()) {
      assert(!(await box.evaluate(isCut)), `${name} is wider than the screen`);
    }
  }
}

/** Gives the port. */
export async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

export function done(step) {
  console.log(`done: ${step}`);
}
