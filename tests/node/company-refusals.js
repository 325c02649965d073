// Each way in which a sign-in must fail. None may leave a user or a token behind.

import assert from "node:assert/strict";
import { api, picture, shows } from "./admin.js";
import { inCompany, Machine, signInAs } from "./company.js";

await inCompany(async (page, provider) => {
  const main = page.locator("main");
  const refused = async (account, reason) => {
    const { status, output } = await signInAs(page, account);
    assert.notEqual(status, 0);
    assert.match(output, reason);
    await shows(main, reason);
  };
  provider.add("ann");
  provider.add("guest", { email: "guest@other.test" });
  provider.add("unverified", { email_verified: false });
  provider.add("intern", { groups: ["interns"] });
  await refused("guest", /its domain, other.test, is not allowed/);
  await picture(page, "sign-in-refused");
  await refused("unverified", /no verified email/);
  await refused("intern", /in no group that is allowed/);
  console.log("accounts done");

  for (const [forged, reason] of [
    [{ iss: "https://other.test" }, /Invalid issuer/],
    [{ aud: "another-client" }, /Invalid audience/],
    [{ nonce: "another" }, /Invalid nonce/],
    [{ exp: 1 }, /Expired/],
  ]) {
    provider.forged = forged;
    await refused("ann", reason);
  }
  provider.forged = null;
  console.log("tokens done");

  /** Signs in at the provider without a page, and gives the address that it sends back to. */
  const wayBack = async (login) => {
    const { request } = page.context();
    const [form, maxRedirects] = [{ code: login.code }, 0];
    let response = await request.post(login.address, { form, maxRedirects });
    for (;;) {
      const next = new URL(response.headers().location ?? "?account=ann", response.url());
      if (next.pathname.endsWith("/callback")) return next;
      response = await request.get(next.href, { maxRedirects });
    }
  };
  const visit = async (address, changes, reason) => {
    const changed = new URL(address);
    for (const [name, value] of Object.entries(changes)) changed.searchParams.set(name, value);
    await page.goto(changed.href);
    await shows(main, reason);
  };
  const unknown = /has been used, has expired, or began in another browser/;
  await page.context().clearCookies();
  let login = await new Machine().login();
  let back = await wayBack(login);
  await visit(back, { state: `${back.searchParams.get("state")}0` }, unknown);
  assert.match(await (await fetch(back)).text(), unknown);
  await visit(back, { iss: "https://other.test" }, /another issuer/);
  assert.notEqual((await login.ended).status, 0);
  assert.deepEqual((await api("GET", "users")).items, []);

  login = await new Machine().login();
  const headers = { origin: "https://other.test" };
  const body = new URLSearchParams({ code: login.code });
  assert.equal((await fetch(login.address, { method: "POST", headers, body })).status, 403);
  back = await wayBack(login);
  const cookies = await page.context().cookies();
  await visit(back, {}, /You are signed in as ann/);
  assert.equal((await login.ended).status, 0);
  await page.context().addCookies(cookies);
  await visit(back, {}, unknown);
  await page.goto(login.address);
  await shows(main, /wrong, used or has expired/);

  login = await new Machine().login();
  await visit(await wayBack(login), { code: back.searchParams.get("code") }, /invalid_grant/);
  assert.notEqual((await login.ended).status, 0);
  console.log("codes done");

  const [{ id }] = (await api("GET", "users")).items;
  await api("PATCH", `users/${id}`, { disabled: true });
  await refused("ann", /our user is disabled/);
});
