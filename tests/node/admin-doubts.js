// Input that could be meant in two ways, mistakes that can be taken back, and a proxy that refuses.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import {
  api,
  checkAccess,
  holds,
  inBrowser,
  picture,
  press,
  pressAndConfirm,
  refused,
  shows,
  signIn,
  type,
} from "./admin.js";

async function user(page) {
  const { id } = await api("POST", "users", { name: "ci", tokenLimit: 1e6 });
  await page.goto(`/users/${id}`);
  await page.getByLabel("Resets").selectOption("Custom period…");
  await refused(page, { "Custom period": "3M" }, "Save", /minutes or months\? Write 3min .* 90d/);
  await refused(page, { "Custom period": "1m" }, "Save", /minutes or months\? Write 1min .* month/);
  await type(page, { "Custom period": "90d" });
  await page.getByLabel("Model pin").selectOption("Another model…");
  for (const _ of ["once", "again"]) {
    await refused(
      page,
      { "Another model": "gtp/gpt-5.5" },
      "Save",
      /no gateway has an agent called gtp/i,
    );
  }
  await picture(page, "doubt");
  await checkAccess(page);
  await refused(page, { "Another model": "gpt/gpt-55" }, "Save", /No gateway lists gpt\/gpt-55/);
  assert.equal((await api("GET", `users/${id}`)).pinnedModel, null);
  await press(page, "Save");
  await holds(page, { "Custom period": "90d", "Another model": "gpt/gpt-55" });
  assert.equal((await api("GET", `users/${id}`)).pinnedModel, "gpt/gpt-55");

  await type(page, { "Top-up for this period": "5M" });
  await press(page, "Top up");
  await refused(page, { "Top-up for this period": "6M" }, "Take back", /only 5000000/);
  await type(page, { "Top-up for this period": "4.5M" });
  await press(page, "Take back");
  await shows(page.getByRole("main"), /0 of 1.5M/);
  await picture(page, "top-up");
  await press(page, "Take back");
  await shows(page.getByRole("main"), /taken back.*0 of 1M/);
}

async function prices(page) {
  const price = { input: 1, cacheRead: 0.1, cacheWrite: 1.25, output: 5 };
  const eleven = Array.from({ length: 11 }, (_, number) => [`a-long-name-${number + 10}`, price]);
  await api("PATCH", "settings", { prices: Object.fromEntries(eleven) });
  await page.goto("/settings");
  await refused(page, { "Output, row 11": "1,000" }, "Save prices", /mean 1000 or 1.000\?/);
  await type(page, { "Output, row 11": "1000" });
  await press(page, "Save prices");
  await press(page, "Audit log");
  await shows(page.getByRole("row").nth(1), /price of a-long-name-20 output: 5 → 1000$/);
}

async function proxy(page) {
  const passwords = [];
  const refusing = createServer((request, response) => {
    passwords.push(atob(request.headers["proxy-authorization"].split(" ")[1]));
    response.writeHead(403, { connection: "close" }).end();
  });
  await once(refusing.listen(0, "127.0.0.1").unref(), "listening");
  const address = `127.0.0.1:${refusing.address().port}`;

  await page.goto("/network");
  for (const url of [`ops:hunter2@${address}`, `http://ops:hunter2@${address}`]) {
    await type(page, { "Proxy URL": url });
    await press(page, "Test");
    assert(!(await page.content()).includes("hunter2"));
  }
  await shows(page.getByRole("status"), /The test failed.*403 Forbidden/);
  await press(page, "Save proxy");
  await press(page, "Test");
  await picture(page, "proxy");
  assert.deepEqual(passwords, ["ops:hunter2", "ops:hunter2"], "Save kept the tested password");

  await pressAndConfirm(page, "Remove");
  await holds(page, { "Proxy URL": "" });
  assert.equal((await api("GET", "proxy")).url, null);
}

await inBrowser(async (page) => {
  await signIn(page);
  await user(page);
  console.log("user done");
  await prices(page);
  await proxy(page);
});
