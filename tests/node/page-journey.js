// A turn whose terminal is gone: its question, its diff and a follow-up.

import { shows } from "./admin.js";
import { button, done, finishes, look, onPhone, openChat, sees, send } from "./page.js";

await onPhone(async (page) => {
  await sees(page, "Waits for your answer");
  await look(page, "list");
  await openChat(page, "Waits for your answer");
  await shows(page.locator(".standing"), /Files as synced (just now|\d minutes? ago)\./);
  await page.getByRole("radio", { name: "Plum" }).check();
  await button(page, "Answer").click({ trial: true });
  await look(page, "question");
  await button(page, "Answer").click();
  await finishes(page, "it is committed");
  await sees(page, "Changes wait for the project's machine");
  await look(page, "chat");
  done("answered");

  await button(page, "Read the diff").click();
  await page.getByRole("heading", { name: "2 files changed · 1 commit" }).waitFor();
  await sees(page, "merges them at its next run");
  const cart = page.locator(".file-box", { hasText: "cart.js" }).first();
  await shows(cart.locator(".removed"), /item\.price\)/);
  await shows(cart.locator(".added"), /item\.price \* item\.count/);
  await shows(page.locator(".commit"), /^Count each item .* Ann/);
  await page.locator(".commit").getByText("gift.txt").click();
  await shows(page.locator(".commit .added"), /^\+Plum$/);
  await look(page, "diff");
  done("read");

  await page.getByRole("link", { name: "Back" }).click();
  await send(page, "Write it into the news");
  await finishes(page, "The news are written.");
  await button(page, "Read the diff").nth(1).click();
  await page.getByRole("heading", { name: "1 file changed" }).waitFor();
  await shows(page.locator(".added"), /^\+Totals count each item\.$/);
  done("followed up");
});
