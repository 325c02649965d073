// Each form with wrong input and then with right input. The argument is a working proxy's URL.

import assert from "node:assert/strict";
import {
  checkAccess,
  holds,
  inBrowser,
  press,
  pressAndConfirm,
  refused,
  shows,
  signIn,
  type,
} from "./admin.js";

const NAMES = ['"><script>throw 1</script>', "=1+1", "Ünï 名"];

async function users(page) {
  for (const name of NAMES) {
    await page.goto("/users/new");
    await page.getByLabel("Resets").selectOption("Custom period…");
    await page.getByLabel("Model pin").selectOption("gpt");
    const values = { Name: name, "Token limit": "lots", "Custom period": "12 hours" };
    await refused(page, values, "Create user", /such as 2M/);
    await type(page, { "Token limit": "1,500,000" });
    await press(page, "Create user");
    await press(page, "Done");
    assert.equal(await page.getByRole("heading", { level: 1 }).innerText(), name);
    await holds(page, { "Token limit": "1.5M", "Custom period": "12h", "Model pin": "gpt" });
  }
  await refused(page, { Name: "=1+1" }, "Save", /is taken/);
  await checkAccess(page);
  await refused(page, { "Top-up for this period": "1.5" }, "Top up", /whole number/);
  await type(page, { "Top-up for this period": "500k" });
  await press(page, "Top up");
  await shows(page.getByRole("main"), /0 of 2M.*1.5M every 12h, and a top-up of 500k/);

  await type(page, { "Name of another token": NAMES[0] });
  await press(page, "Add token");
  await press(page, "Done");
  await pressAndConfirm(page, "Revoke", page.getByRole("listitem").filter({ hasText: NAMES[0] }));
  await press(page, "Disable");
  await shows(page.getByRole("heading", { level: 1 }), /Disabled/);
  await pressAndConfirm(page, "Delete");
  assert.deepEqual(await page.getByRole("rowheader").allInnerTexts(), NAMES.slice(0, 2));
  await page.goto(`/users?search=${encodeURIComponent(NAMES[0])}`);
  assert.deepEqual(await page.getByRole("rowheader").allInnerTexts(), [NAMES[0]]);
  await press(page, "Audit log");
  await shows(page.getByRole("main"), /Revoke token Ünï 名: "><script>throw 1<\/script>/);
}

async function network(page, proxy) {
  await press(page, "Network");
  await refused(page, { "Proxy URL": "proxy.test:3128" }, "Save proxy", /must start with http/);
  await type(page, { "Proxy URL": proxy.replace("made-up", "wrong") });
  await press(page, "Test");
  await shows(page.getByRole("status"), /The test failed/);
  await type(page, { "Proxy URL": proxy });
  await press(page, "Save proxy");
  await press(page, "Test");
  await shows(page.getByRole("status"), /The proxy works/);
  assert(!(await page.content()).includes("made-up-password"));
  await refused(page, { "Proxy URL": "http://ops:***@127.0.0.1:9" }, "Test", /typed again/);

  const hosts = "Hosts that are always allowed";
  await page.getByRole("radio", { name: /^Open/ }).check();
  await refused(page, { [hosts]: "a.test\nhttps://b.test" }, "Save access", /b.test" is not/);
  await type(page, { [hosts]: "A.test, *.b.test" });
  await press(page, "Save access");
  await holds(page, { [hosts]: "a.test\n*.b.test" });
  assert(await page.getByRole("radio", { name: /^Open/ }).isChecked());
}

async function settings(page) {
  await press(page, "Settings");
  const account = { "Account limit": "1B", "Time zone": "Tokyo", "Weight of cache reads": "7" };
  await refused(page, account, "Save account", /Europe\/Berlin/);
  await type(page, { "Time zone": "asia/tokyo" });
  await press(page, "Save account");
  await holds(page, { ...account, "Time zone": "Asia/Tokyo", "Weight of cache reads": "7%" });

  const price = { "Model, row 1": "gpt-5.5", "Fresh input, row 1": "$2,50" };
  await refused(page, price, "Save prices", /an amount/);
  await type(page, { "Output, row 1": "10" });
  await press(page, "Save prices");
  await holds(page, { "Cache read, row 1": "2.5", "Model, row 2": "" });

  await type(page, { "Token limit": "500k" });
  await press(page, "Save defaults");
  await page.goto("/users/new");
  await holds(page, { "Token limit": "500k" });
}

await inBrowser(async (page) => {
  await signIn(page);
  await users(page);
  console.log("users done");
  await network(page, process.argv[2]);
  await settings(page);
});
