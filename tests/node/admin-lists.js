// The lists and links of a team's pages. The argument is the busiest user's id.

import assert from "node:assert/strict";
import {
  api,
  checkAccess,
  inBrowser,
  picture,
  press,
  pressAndConfirm,
  shows,
  signIn,
} from "./admin.js";

const [user] = process.argv.slice(2);

async function sessions(page) {
  await page.goto(`/sessions?user=${user}`);
  await press(page, "Most disk");
  await shows(page.getByRole("row").nth(1), /^storefront .* 1.73 GB/);
  await press(page, "Next page");
  const address = page.url();
  assert.match(address, /user=.*sort=disk.*cursor=50/);
  await press(page, "Stop");
  assert.equal(page.url(), address);
  await pressAndConfirm(page, "Delete", page.getByRole("row").nth(1));
  assert.equal(page.url(), address);

  await api("PATCH", `users/${user}`, { name: "w".repeat(64) });
  for (const width of [360, 700, 900, 1280]) {
    await page.setViewportSize({ width, height: 720 });
    await page.reload();
    const box = await page.getByRole("button", { name: "Delete" }).first().boundingBox();
    assert(box.x + box.width <= width, `Delete is out of view at ${width}`);
  }

  await page.getByRole("button", { name: "Delete" }).first().dblclick();
  await picture(page, "dialog");
  for (const key of ["Tab", "Tab", "Tab", "Shift+Tab", "Shift+Tab"]) {
    await page.keyboard.press(key);
    assert(await page.evaluate(() => document.activeElement.closest("dialog[open]") !== null));
  }
  await page.keyboard.press("Escape");
  await press(page, "Audit log");
  await shows(page.getByRole("main"), /Delete session web-team: p{100}/);
}

async function spentAccount(page) {
  await api("PATCH", `users/${user}`, { tokenLimit: 1e12 });
  await api("PATCH", "settings", { accountLimit: 1000 });
  await page.goto(`/users/${user}`);
  await shows(page.getByRole("main"), /account’s limit stops this user.* of 1k Spent/);
  await picture(page, "account-spent");
  await checkAccess(page);
  await press(page, "Users");
  await shows(page.getByRole("main"), /The account’s limit is spent/);
}

async function exportName(page) {
  const link = page.getByRole("link", { name: "Export CSV" });
  const [download] = await Promise.all([page.waitForEvent("download"), link.click()]);
  return download.suggestedFilename();
}

async function addresses(page) {
  await page.goto("/usage?from=2020-01-01&to=2200-01-31");
  const { total } = await api("GET", "usage?from=2020-01-01&to=2200-01-31");
  await shows(
    page.getByRole("row").filter({ hasText: "Whole account" }),
    new RegExp(total.toLocaleString("en")),
  );
  assert.equal(await exportName(page), "usage-2020-01-01-to-2200-01-31.csv");
  await api("PATCH", `users/${user}`, { name: 'Ünï "../x' });
  await page.goto(`/users/${user}`);
  assert.match(await exportName(page), /^usage-Ünï-x-\d{4}-\d\d-\d\d\.csv$/);

  for (const path of ["/?range=1y", "/users?sort=age", "/sessions?cursor=x", "/audit?only=y"]) {
    await page.goto(path);
    await shows(page.getByRole("status"), /shows its usual view/);
  }

  await api("DELETE", `users/${user}`);
  for (const path of ["/", "/audit"]) {
    await page.goto(path);
    await shows(page.getByRole("main"), /\(deleted\)/);
    for (const link of await page.getByRole("main").getByRole("link").all()) {
      const target = await link.getAttribute("href");
      assert((await page.request.get(target)).ok(), target);
    }
  }
  await press(page, "platform");
  await shows(page.getByRole("heading", { level: 1 }), /platform/);
  await page.goto(`/users/${user}`);
  await shows(page.getByRole("main"), /was deleted/);
}

await inBrowser(async (page) => {
  await signIn(page);
  await sessions(page);
  console.log("sessions done");
  await spentAccount(page);
  await addresses(page);
});
