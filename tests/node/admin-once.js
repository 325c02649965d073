// Each form acts once. The argument is the URL of a second admin process on the same store.

import assert from "node:assert/strict";
import { api, inBrowser, shows, signIn, type } from "./admin.js";

let rounds = 0;

async function doubleClick(page, name, within = page) {
  const button = within.getByRole("button", { name, exact: true });
  await Promise.all([page.waitForEvent("load"), button.dblclick({ delay: 5 })]);
}

/** Sends each form to both processes at once before the browser's own request goes on. */
async function sendToBoth(page) {
  await page.route("**/users/**", async (route) => {
    if (route.request().method() === "POST") {
      const { pathname, search } = new URL(route.request().url());
      const answers = [process.env.ADMIN_URL, process.argv[2]].map(async (origin) => {
        const answer = await route.fetch({ url: origin + pathname + search, maxRedirects: 0 });
        return [answer.status(), answer.headers().location, await answer.text()];
      });
      const [one, other] = await Promise.all(answers);
      assert.deepEqual(one, other);
    }
    await route.continue();
  });
}

async function shownTokenWorks(page) {
  const authorization = `Bearer ${await page.locator("#token").innerText()}`;
  assert((await fetch(`${process.env.API_URL}/v1/me`, { headers: { authorization } })).ok);
  await page.getByRole("link", { name: "Done" }).click();
}

async function actOnce(page, name) {
  await page.goto("/users/new");
  await type(page, { Name: name, "Token limit": "1M" });
  await doubleClick(page, "Create user");
  await shownTokenWorks(page);

  for (const total of ["500k", "1M"]) {
    await type(page, { "Top-up for this period": "500k" });
    await doubleClick(page, "Top up");
    await shows(page.getByRole("main"), new RegExp(`a top-up of ${total}`));
  }

  await type(page, { "Name of another token": "laptop" });
  await doubleClick(page, "Add token");
  await shownTokenWorks(page);

  const laptop = page.getByRole("listitem").filter({ hasText: "laptop" });
  await laptop.getByRole("button", { name: "Revoke" }).click();
  await doubleClick(page, "Revoke", page.getByRole("alertdialog"));
  await shows(page.getByRole("status"), /The token is revoked/);

  await page.getByRole("button", { name: "Rotate" }).click();
  await doubleClick(page, "Rotate", page.getByRole("alertdialog"));
  await shownTokenWorks(page);

  const { items } = await api("GET", "audit?only=changes");
  assert.deepEqual(
    items.filter(({ subject }) => subject.startsWith(name)).map(({ kind }) => kind),
    ["rotateTokens", "revokeToken", "createToken", "topUp", "topUp", "createUser"],
  );
  console.log(`round ${++rounds}`);
}

for (const javaScriptEnabled of [true, false]) {
  await inBrowser(
    async (page) => {
      await signIn(page);
      await actOnce(page, `clicked, scripts ${javaScriptEnabled}`);
      await sendToBoth(page);
      await actOnce(page, `sent to both, scripts ${javaScriptEnabled}`);
    },
    { javaScriptEnabled },
  );
}
