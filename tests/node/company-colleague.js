// A new colleague, from the first login to the day on which the provider removes them.

import assert from "node:assert/strict";
import { api, picture, press, shows } from "./admin.js";
import { confirmAs, inCompany, Machine, signInAs, until } from "./company.js";

await inCompany(async (page, provider) => {
  const web = await api("POST", "groups", { name: "web", costLimit: 50, models: ["gpt/gpt-5.5"] });
  const data = await api("POST", "groups", { name: "Data", providerGroup: "dept-7" });
  provider.add("ann", { groups: ["staff", "web"] });

  const machine = new Machine();
  const login = await machine.login();
  await page.goto(login.address.split("?")[0]);
  await page.getByRole("textbox").fill("BCDF-BCDF");
  await press(page, "Continue");
  await shows(page.getByRole("alert"), /wrong, used or has expired/);
  await picture(page, "sign-in-code");
  await page.getByRole("textbox").fill(login.code.toLowerCase().replace("-", " "));
  await press(page, "Continue");
  await shows(page.locator("main"), new RegExp(login.code));
  await picture(page, "sign-in-confirm");
  await confirmAs(page, "ann");
  await shows(page.getByRole("heading"), /You are signed in as ann/);
  assert.match((await login.ended).output, /Logged in to .* as ann/);

  assert.match(await machine.run("-p", "Hello."), /Welcome/);
  assert.match(await machine.run("status"), /of \$50.00 used.*Groups +web/s);
  const ann = async () => (await api("GET", "users?search=ann")).items[0];
  const { id, groups, email, costUsed } = await ann();
  assert.deepEqual([groups, email], [[web.id], "ann@example.com"]);
  assert(costUsed > 0);
  assert.equal((await api("GET", `groups/${web.id}`)).costUsed, costUsed);
  console.log("first prompt done");

  provider.add("ann", { groups: ["staff", "dept-7"] });
  await until(async () => (await ann()).groups.join() === data.id);

  await page.goto("/usage");
  await confirmAs(page, "ann", "Sign in with your company account");
  await shows(page.locator("main"), /ann is neither an admin nor a viewer/);
  await api("PATCH", `users/${id}`, { role: "admin" });
  await page.goto(`/users/${id}`);
  await picture(page, "sign-in-admin");
  await page.getByRole("link", { name: "Sign in with your company account" }).click();
  await page.getByRole("heading", { name: "ann" }).waitFor();
  await picture(page, "user-linked");
  await press(page, "Invite");
  const [entry] = (await api("GET", "audit?only=changes")).items;
  assert.deepEqual([entry.who, entry.user, entry.kind], ["ann", id, "createToken"]);
  console.log("admin done");

  const old = await api("POST", "users", { name: "robert", email: "bob@example.com" });
  provider.add("bob");
  assert.match((await signInAs(page, "bob")).output, /as robert/);
  assert.equal((await api("GET", `users/${old.id}`)).subject, "bob");

  const running = machine.start("exec", "--", "sh", "-c", "echo started; sleep 600");
  await until(() => running.output.includes("started"));
  provider.accounts.delete("ann");
  assert.notEqual((await running.ended).status, 0);
  const refused = await machine.start("-p", "Hello.").ended;
  assert.match(refused.output, /does not accept your token/);
  assert.equal((await ann()).refusedByProvider, true);
  console.log("removal done");
});
