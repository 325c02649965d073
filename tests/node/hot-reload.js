// Opens a Vite page, and waits for its heading to change without a reload.
// Usage: node hot-reload.js URL BEFORE AFTER

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [url, before, after] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath: "/usr/bin/chromium",
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"],
});
try {
  const page = await browser.newPage();
  page.setDefaultTimeout(50_000);
  let loads = 0;
  page.on("load", () => loads++);
  const connected = page.waitForEvent("console", (line) => line.text() === "[vite] connected.");
  await Promise.all([connected, page.goto(url)]);
  await page.getByRole("heading", { name: before }).waitFor();
  console.log("the page is live");
  await page.getByRole("heading", { name: after }).waitFor();
  assert.equal(loads, 1);
} finally {
  await browser.close();
}
