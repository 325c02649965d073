// Nothing that was typed or saved is lost: not by an older tab, a neighbour's button or the end of
// a sign-in. The argument says whether the browser runs scripts.

import assert from "node:assert/strict";
import { api, holds, inBrowser, picture, press, refused, shows, signIn, type } from "./admin.js";

const javaScriptEnabled = process.argv[2] === "scripts";
const price = (output) => ({ input: 1, cacheRead: 1, cacheWrite: 1, output });
const { id } = await api("POST", "users", { name: "ci", tokenLimit: 1000 });

async function enter(page, label) {
  await Promise.all([
    page.waitForEvent("load"),
    page.getByLabel(label, { exact: true }).press("Enter"),
  ]);
}

async function signInAgain(page) {
  await type(page, { "Admin token": process.env.ADMIN_TOKEN });
  await press(page, "Sign in");
}

async function olderTab(page) {
  await page.goto(`/users/${id}`);
  await api("PATCH", `users/${id}`, { tokenLimit: 2000, pinnedModel: "gpt" });
  await type(page, { "Session cap": "3" });
  await press(page, "Save");
  await holds(page, { "Token limit": "2k", "Model pin": "gpt", "Session cap": "3" });

  await api("PATCH", `users/${id}`, { tokenLimit: 5000 });
  await refused(page, { "Token limit": "9k" }, "Save", /Someone changed this to 5k/);
  await picture(page, "clash");
  assert.equal((await api("GET", `users/${id}`)).tokenLimit, 5000);
  await press(page, "Save");
  assert.equal((await api("GET", `users/${id}`)).tokenLimit, 9000);

  await api("PATCH", "settings", { prices: { b: price(1), c: price(1), d: price(1) } });
  await page.goto("/settings");
  await api("PATCH", "settings", { prices: { a: price(7), b: price(1), c: price(8) } });
  await type(page, { "Output, row 1": "2" });
  await press(page, "Save prices");
  const merged = { a: price(7), b: price(2), c: price(8) };
  assert.deepEqual((await api("GET", "settings")).prices, merged);
  await api("PATCH", "settings", { prices: { ...merged, a: price(9) } });
  await refused(page, { "Output, row 1": "3" }, "Save prices", /changed this to 9/);

  await page.goto("/network");
  await api("PATCH", "settings", { allowedHosts: ["a.test", "b.test"] });
  await page.getByRole("radio", { name: "Off They are refused." }).check();
  await press(page, "Save access");
  const { networkPolicy, allowedHosts } = await api("GET", "settings");
  assert.deepEqual([networkPolicy, allowedHosts], ["off", ["a.test", "b.test"]]);
}

async function neighbours(page) {
  await page.goto("/settings");
  const unsaved = { "Token limit": "lots", "Output, row 2": "44" };
  await type(page, { ...unsaved, "Account limit": "1B" });
  await press(page, "Save account");
  await holds(page, unsaved);
  assert.equal(await page.getByText("Not saved yet.").count(), 2);
  await picture(page, "unsaved");
  const { accountLimit, prices } = await api("GET", "settings");
  assert.deepEqual([accountLimit, prices.b.output], [1e9, 2]);

  await page.goto(`/users/${id}`);
  await type(page, { Name: "renamed", "Name of another token": "laptop" });
  await press(page, "Add token");
  await press(page, "Done");
  await holds(page, { Name: "renamed", "Name of another token": "" });

  await type(page, { "Top-up for this period": "1k" });
  await enter(page, "Top-up for this period");
  if (!javaScriptEnabled) {
    await shows(page.getByRole("alert"), /Press the button of each/);
    await press(page, "Top up");
  }
  await shows(page.getByRole("main"), /a top-up of 1k/);
  await enter(page, "Name");
  await shows(page.getByRole("heading", { level: 1 }), /^renamed$/);
}

async function endedSignIn(page) {
  await page.goto("/network");
  await type(page, { "Proxy URL": "http://ops:hunter2@127.0.0.1:9" });
  await page.context().clearCookies();
  await press(page, "Save proxy");
  await shows(page.getByRole("main"), /Your sign-in has ended/);
  await picture(page, "interrupted");
  await type(page, { "Admin token": "a wrong guess" });
  await press(page, "Sign in");
  assert(!(await page.content()).includes("hunter2"));
  await signInAgain(page);
  await shows(page.getByRole("status"), /nothing was changed/);
  assert.equal((await api("GET", "proxy")).url, null);
  await press(page, "Save proxy");
  assert.equal((await api("GET", "proxy")).url, "http://ops:***@127.0.0.1:9");

  await page.goto(`/users/${id}`);
  await type(page, { "Token limit": "7M" });
  await page.context().clearCookies();
  const other = await page.context().newPage();
  await signIn(other);
  await other.close();
  await press(page, "Save");
  await press(page, "Back to the form");
  await press(page, "Save");
  assert.equal((await api("GET", `users/${id}`)).tokenLimit, 7e6);
}

await inBrowser(
  async (page) => {
    await signIn(page);
    await olderTab(page);
    console.log("older tab done");
    await neighbours(page);
    await endedSignIn(page);
  },
  { javaScriptEnabled },
);
