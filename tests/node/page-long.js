// Opens a chat of 5,000 messages, and prints how long that took.

import assert from "node:assert/strict";
import { onPhone, says } from "./page.js";

/** From the tap to the frame after the one that has the last message. */
async function open(link) {
  const start = performance.now();
  link.click();
  const last = () => [...document.querySelectorAll(".answer")].at(-1)?.textContent;
  while (last() !== "End of turn 100.") await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return Math.round(performance.now() - start);
}

await onPhone(async (page) => {
  const times = [];
  while (times.length < Number(process.env.OPENINGS)) {
    await page.goto("about:blank");
    await page.goto("./");
    times.push(await page.locator(".rows a").evaluate(open));
  }
  console.log(`milliseconds to open: ${times.join(", ")}`);

  assert((await page.locator(".answer").count()) < 100);
  await page.locator(".scroller").evaluate((box) => box.scrollTo({ top: -box.scrollHeight }));
  await says(page, "End of turn 99.");
});
