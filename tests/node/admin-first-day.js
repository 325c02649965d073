// An admin's first day. The test plays the colleague between the steps.

import assert from "node:assert/strict";
import { checkAccess, inBrowser, pause, press, pressAndConfirm, shows, signIn } from "./admin.js";

await inBrowser(async (page) => {
  const main = page.getByRole("main");
  await signIn(page);
  await shows(main, /Three steps to the first prompt/);
  await checkAccess(page);

  await press(page, "New user");
  await page.waitForFunction(() => document.activeElement.id === "name");
  await page.keyboard.type("web-team");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  await page.keyboard.type("2M\n");
  await page.waitForURL(/users\/[0-9a-f]+$/);
  await checkAccess(page);
  const login = await page.locator("#login").innerText();
  await pause("created", login);

  await page.reload();
  await shows(main, /5k of 2M.*last used.*Now 5,000 \$0.\d\d 1,200 3,000 0 800 1/);
  assert(!(await page.content()).includes(login.split(" ").at(-1)), "the token is shown once");
  await page.getByLabel("Token limit").fill("4,000");
  await press(page, "Save");
  await shows(main, /Saved.*5k of 4k Spent/);
  await pause("limited");

  await pressAndConfirm(page, "Rotate");
  await pause("rotated", await page.locator("#token").innerText());

  await press(page, "Overview");
  await shows(
    main,
    /5,000 in 1 call,.*Tokens by user.*web-team 5,000 100%.*Near a limit web-team.*Spent.*gpt Ready/,
  );
  await press(page, "Audit log");
  await shows(main, /Rotate tokens web-team.*limit: 2000000 → 4000.*Create user.*Sign in/);
  await press(page, "Sign out");
  await page.goto("/users");
  await shows(main, /Admin token/);
});
