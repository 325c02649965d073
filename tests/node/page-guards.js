// What must not get in: an agent's markup, another user, another origin, and a sign-in that has ended.

import assert from "node:assert/strict";
import { createServer } from "node:http";
import { api, shows } from "./admin.js";
import { button, done, listen, onPhone, openChat, PHONE, sees, signIn } from "./page.js";

const { BOBS_LINK, LINK, SECOND_LINK, USER_ID } = process.env;
const app = new URL("/app/", LINK).href;
const SIGNED_OUT = "remote-llm browser";

/** In the page: opens the chat over a socket of its own and prompts it. Gives all that comes back. */
function intrude([app, session, sessionId]) {
  const socket = new WebSocket(`${app.replace("http", "ws")}ws/${session}`);
  const frames = [];
  const requests = [
    ["initialize", { protocolVersion: 1 }],
    ["session/load", { sessionId, cwd: "/project", mcpServers: [] }],
    ["session/prompt", { sessionId, prompt: [{ type: "text", text: "write intruder yes" }] }],
  ];
  socket.onopen = () => {
    for (const [id, [method, params]] of requests.entries()) {
      socket.send(JSON.stringify({ jsonrpc: "2.0", id, method, params }));
    }
  };
  socket.onmessage = ({ data }) =>
    frames.push(JSON.parse(data)) && frames.at(-1).id === 2 && socket.close();
  return new Promise((resolve) => socket.addEventListener("close", () => resolve(frames)));
}

await onPhone(async (page) => {
  const newTab = async () => (await page.context().browser().newContext(PHONE)).newPage();
  const addresses = [];
  page.on("request", (request) => addresses.push(request.url()));
  page.on("websocket", (socket) => addresses.push(socket.url()));
  page.on("dialog", (dialog) => assert.fail(dialog.message()));

  await shows(page.locator(".rows"), /<img src=x onerror=alert\(1\)>/);
  await openChat(page, "<img");
  await shows(page.locator(".answer"), /<script>alert\(2\)<\/script> a script a picture The end/);
  assert.equal(await page.locator("main :is(img, script, a)").count(), 0);
  const chatAddress = page.url();
  await button(page, "Read the diff").click();
  await sees(page, "+<script>alert(5)</script>");
  await sees(page, "The project's machine has collected these.");
  await shows(page.locator(".file-box .name"), /^<img src=x onerror=alert\(4\)>\.html$/);
  const diffAddress = page.url();
  const policy = (await page.request.get(app)).headers()["content-security-policy"];
  assert.match(policy, /^default-src 'none'; script-src 'self';/);
  assert.doesNotMatch(policy, /unsafe|\*|http/);
  const kept = await page.evaluate(async () =>
    JSON.stringify([document.cookie, localStorage, sessionStorage, await indexedDB.databases()]),
  );
  assert.doesNotMatch(kept + addresses, /rllm_/);
  assert(addresses.every((address) => new URL(address).host === new URL(app).host));
  done("inert text");

  const [session, chat, turn] = diffAddress.split("/").slice(-3);
  const bob = await newTab();
  await bob.goto(LINK);
  await sees(bob, "this link has been used");
  await signIn(bob, BOBS_LINK);
  await sees(bob, "Start a chat in a project's terminal");
  for (const address of [chatAddress, chatAddress.replace("/chat/", "/new/"), diffAddress]) {
    await bob.goto("about:blank");
    await bob.goto(address);
    await shows(bob.getByRole("alert"), /no such chat|no changes of this turn/);
  }
  const paths = [
    `sessions/${session}/details`,
    `sessions/${session}/chats/${chat}/turns/${turn}/diff`,
  ];
  for (const path of paths) {
    assert.equal((await page.request.get(`${app}v1/${path}`)).status(), 200);
    assert.equal((await bob.request.get(`${app}v1/${path}`)).status(), 404);
  }
  const job = {
    data: { from: session, prompt: "recall" },
    headers: { origin: new URL(app).origin },
  };
  assert.equal((await bob.request.post(`${app}v1/jobs`, job)).status(), 404);
  const frames = await bob.evaluate(intrude, [app, session, chat]);
  assert.deepEqual(
    frames.map((frame) => frame.error?.data.failure.kind),
    [undefined, "notFound", "notFound"],
  );
  done("other user");

  // Another port is the same site, so the browser does send the cookie.
  const html = { "content-type": "text/html" };
  const port = await listen(
    createServer((_, response) => response.writeHead(200, html).end("<body>")),
  );
  const other = await page.context().newPage();
  await other.goto(`http://127.0.0.1:${port}/`);
  const outcomes = await other.evaluate(async (app) => {
    const read = fetch(`${app}v1/chats`, { credentials: "include" }).then(
      () => "read",
      () => "refused",
    );
    const blind = { method: "POST", mode: "no-cors", credentials: "include" };
    await fetch(`${app}v1/sign-out`, blind).catch(() => {});
    await fetch(`${app}v1/tokens`, { ...blind, body: '{"name":"intruder"}' }).catch(() => {});
    const frame = Object.assign(document.createElement("iframe"), { src: app });
    await new Promise((resolve) =>
      document.body.appendChild(frame).addEventListener("load", resolve),
    );
    return read;
  }, app);
  assert.equal(outcomes, "refused");
  assert(!other.frames().some((frame) => frame.url().startsWith(app)));
  assert.deepEqual(await other.evaluate(intrude, [app, session, chat]), []);
  const { tokens } = await (await page.request.get(`${app}v1/account`)).json();
  assert.deepEqual(
    tokens.map(({ kind }) => kind),
    ["plain", "browser"],
  );
  done("other origin");

  await other.goto(chatAddress);
  await other.getByRole("textbox").fill("A draft");
  const [cookie] = await page.context().cookies();
  await page.goto(`${app}#/account`);
  await button(page, "Sign out").click();
  await Promise.all([sees(page, SIGNED_OUT), sees(other, SIGNED_OUT)]);
  assert.equal(await other.evaluate(() => sessionStorage.length), 0);
  assert.deepEqual(await page.context().cookies(), []);
  const headers = { cookie: `${cookie.name}=${cookie.value}` };
  assert.equal((await fetch(`${app}v1/chats`, { headers })).status, 401);
  done("sign-out");

  await signIn(page, SECOND_LINK);
  await openChat(page, "<img");
  await api("DELETE", `users/${USER_ID}/tokens/${tokens[0].id}`);
  await sees(page, SIGNED_OUT);
  assert.equal(await page.locator(".answer").count(), 0);
  done("revocation");
});
