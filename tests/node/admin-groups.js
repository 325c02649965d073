// An admin sets up a group, a viewer, an invitation and the records, all on the pages.

import assert from "node:assert/strict";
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

await inBrowser(async (page) => {
  const main = page.locator("main");
  await signIn(page);
  await press(page, "Groups");
  await press(page, "New group");
  await refused(page, { Name: "<b>web</b>", "Shared budget": "lots" }, "Create group", /amount/);
  await refused(
    page,
    { "Shared budget": "$1,000", "Allowed models": "gpt-5.5" },
    "Create group",
    /gpt\/gpt-5.5/,
  );
  await type(page, { "Allowed models": "gpt/gpt-5.5, echo", Budget: "12.5" });
  await press(page, "Create group");
  await shows(main, /<b>web<\/b>.*\$0.00 of \$1,000.00/);
  await holds(page, { Budget: "12.50", "Group at the identity provider": "<b>web</b>" });
  await checkAccess(page);
  await picture(page, "group");
  console.log("group done");

  await page.goto("/users/new");
  await type(page, { Name: "ann" });
  await press(page, "Create and invite");
  await shows(page.locator("#login"), /--token rllm_invite_/);
  await press(page, "Done");
  await press(page, "Add to group");
  await type(page, { "Top-up for this period": "$5" });
  await press(page, "Top up");
  await shows(main, /\$0.00 of \$17.50.*\$12.50 a month from a group, and a top-up of \$5.00/);
  await page.getByLabel("Role").selectOption("viewer");
  await press(page, "Save");
  await type(page, { "Name of another token": "CI", "Days it lasts": "30" });
  await press(page, "Add token");
  const token = await page.locator("#token").innerText();
  await press(page, "Done");
  await shows(main, /CI Made .* expires/);
  await checkAccess(page);
  await picture(page, "user-in-group");
  console.log("user done");

  await page.goto("/settings");
  await type(page, { Webhook: "http://127.0.0.1:9/made-up-path" });
  await page.getByLabel("New chats start on").selectOption("gpt");
  await press(page, "Save warnings");
  await holds(page, { Webhook: "http://127.0.0.1:9/***" });
  await type(page, { "Days of audit log to keep": "90" });
  await page.getByRole("radio", { name: /^Recorded/ }).check();
  await press(page, "Save records");
  const { cheaperModel, recordCommands, auditRetentionDays } = await api("GET", "settings");
  assert.deepEqual([cheaperModel, recordCommands, auditRetentionDays], ["gpt", true, 90]);
  await page.goto("/audit");
  assert.doesNotMatch(await main.innerText(), /made-up-path/);

  await press(page, "Groups");
  await checkAccess(page);
  await press(page, "<b>web</b>");
  await pressAndConfirm(page, "Delete");
  await shows(main, /The group is deleted/);

  await press(page, "Sign out");
  await type(page, { "Admin token": token });
  await press(page, "Sign in");
  await shows(page.locator("header"), /^remote-llm Usage ann Sign out$/);
  await shows(page.getByRole("heading").first(), /Usage/);
  await picture(page, "viewer");
});
