// The official MCP SDK signs in by OAuth, knowing only the MCP server's address.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { picture, shows } from "./admin.js";
import { confirmAs, inCompany } from "./company.js";

await inCompany(async (page, provider) => {
  provider.add("ann");
  const listener = createServer((_, response) => response.end("Back.")).listen(0, "127.0.0.1");
  await once(listener, "listening");
  const redirectUrl = `http://127.0.0.1:${listener.address().port}/back`;
  const kept = {};
  const keep = (name) => (value) => {
    kept[name] = value;
  };
  const authProvider = {
    redirectUrl,
    clientMetadata: { client_name: "Test host", redirect_uris: [redirectUrl] },
    state: () => "state-1",
    clientInformation: () => kept.client,
    saveClientInformation: keep("client"),
    tokens: () => kept.tokens,
    saveTokens: keep("tokens"),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: keep("verifier"),
    redirectToAuthorization: keep("address"),
  };
  const transport = () =>
    new StreamableHTTPClientTransport(new URL(process.env.MCP_URL), { authProvider });
  const newClient = () => new Client({ name: "test", version: "1" });
  const authorize = async () => {
    await page.goto(kept.address.href);
    await confirmAs(page, "ann");
    const answer = new URL(page.url()).searchParams;
    assert.equal(answer.get("state"), "state-1");
    return answer.get("code");
  };

  const first = transport();
  await assert.rejects(newClient().connect(first), UnauthorizedError);
  await page.goto(kept.address.href);
  await shows(page.locator("main"), /Let Test host use remote-llm.*a program on this computer/);
  await picture(page, "sign-in-host");
  const code = await authorize();
  await first.finishAuth(code);
  const client = newClient();
  await client.connect(transport());
  const sessions = await client.callTool({ name: "session_list", arguments: {} });
  assert(!sessions.isError, JSON.stringify(sessions));
  console.log("signed in");

  const redeem = async (code, code_verifier) => {
    const fields = { grant_type: "authorization_code", client_id: kept.client.client_id };
    const body = new URLSearchParams({ ...fields, code, code_verifier });
    const answer = await fetch(`${process.env.GATEWAY}/v1/sign-in/token`, { method: "POST", body });
    return (await answer.json()).error;
  };
  assert.equal(await redeem(code, kept.verifier), "invalid_grant");
  assert.equal(await redeem(await authorize(), "x".repeat(43)), "invalid_grant");
  for (const [name, value, reason] of [
    ["redirect_uri", "https://other.test/back", /not registered that redirect/],
    ["resource", "https://other.test/mcp", /another MCP server/],
    ["code_challenge_method", "plain", /PKCE and S256/],
    ["client_id", "made-up", /not registered here/],
  ]) {
    const address = new URL(kept.address);
    address.searchParams.set(name, value);
    await page.goto(address.href);
    await shows(page.locator("main"), reason);
  }
});
