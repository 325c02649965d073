// A chat that begins on the page: a plan, a message during the turn, and a command for the laptop.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { button, done, finishes, isOnline, look, onPhone, pick, sees, send } from "./page.js";

await onPhone(async (page) => {
  await page.getByRole("link", { name: "New chat or job" }).click();
  await button(page, "Start a chat").click();
  await isOnline(page);
  await look(page, "new-chat");
  await pick(page, "Model", "gpt");
  await pick(page, "Mode", "plan");
  await send(page, "/undo");
  await sees(page, "That needs the terminal or the editor.");
  await button(page, "Dismiss").click();

  await send(page, "Make the file");
  const plan = page.getByRole("region", { name: "Plan" });
  await plan.getByText("Rewrite everything.").waitFor();
  await button(plan, "Revise").click();
  await plan.getByRole("textbox").fill("Do less.");
  await button(plan, "Send back").click();
  await plan.getByText("Make one file.").waitFor();
  await button(plan, "Approve, and switch to auto").click({ trial: true });
  await look(page, "plan");
  await button(plan, "Approve, and switch to auto").click();
  done("plan");

  await page.locator(".tool.execute").waitFor();
  await send(page, "Mind the tests.");
  await page.locator(".prompt:not(.steering)", { hasText: "Mind the tests." }).waitFor();
  await page.reload();
  await isOnline(page);
  writeFileSync(`${process.env.COPY}/go`, "");
  await finishes(page, "It is made.");
  assert.deepEqual(await page.locator(".prompt").allInnerTexts(), [
    "Make the file",
    "Do less.",
    "Mind the tests.",
  ]);
  assert.equal(await page.locator(".turn-end").count(), 1);
  done("steering");

  await send(page, "Push it");
  await sees(page, "Only the client there can answer.");
  assert.equal(await page.locator(".permission").count(), 0);
  await look(page, "local");
  await button(page, "Stop").click();
  await page.locator(".turn-end", { hasText: "Stopped" }).waitFor();
  done("local");
});
