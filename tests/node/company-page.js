// The user's page with the company's sign-in, until the provider removes the user.

import assert from "node:assert/strict";
import { inBrowser, press } from "./admin.js";
import { signInAs, startCompany } from "./company.js";
import { look, NETWORK_NEWS, PHONE, says, sees } from "./page.js";

const provider = await startCompany();
provider.add("ann", { groups: ["staff"] });

async function scenario(page) {
  const { machine } = await signInAs(page, "ann");
  const events = await machine.run("--json", "-p", "Hello.");
  const { session, chat } = JSON.parse(events.match(/^.*"opened".*$/m)[0]);
  const address = `${process.env.GATEWAY}/app/#/chat/${session}/${chat}`;
  await page.context().clearCookies();

  await page.goto(address);
  const door = "Sign in with your company's account";
  await sees(page, door);
  await look(page, "sign-in");
  await press(page, door);
  await page.getByLabel("Account").fill("ann");
  await press(page, "Log in");
  await says(page, "Welcome.");
  assert.equal(page.url(), address);
  const cookie = (await page.context().cookies()).find(({ name }) => name.endsWith("-app"));
  assert.deepEqual(
    [cookie.name, cookie.secure, cookie.httpOnly],
    ["__Host-remote-llm-app", true, true],
  );
  console.log("signed in");

  provider.accounts.delete("ann");
  await sees(page, door);
  console.log("removal done");
}

await inBrowser(scenario, PHONE, NETWORK_NEWS);
process.exit(0);
