/** Several roots, no folder, and which gateway gets the token. */

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { after, before } from "node:test";
import { CodeServer } from "./code-server.ts";
import {
  addGroup,
  addUser,
  changeUser,
  eventually,
  Folder,
  GATEWAY,
  lastRequest,
  run,
  script,
} from "./rig.ts";
import { Workbench } from "./workbench.ts";

const server = new CodeServer({ "remoteLlm.review": true });
const web = new Folder(join(server.home, "web"), { "src/main.ts": "// web\n" });
const api = new Folder(join(server.home, "api"), { "src/main.ts": "// api\n" });
const workspace = join(server.home, "both.code-workspace");
const bob = await addUser({ name: "bob", pinnedModel: "gpt/gpt-5.5" });
const code = new Workbench();

const heard: string[] = [];
const other = createServer((request, response) => {
  heard.push(String(request.url));
  response.writeHead(401).end();
});
const otherAddress = () => `http://127.0.0.1:${(other.address() as AddressInfo).port}`;

function writeWorkspace(...roots: string[]): void {
  const settings = { "remoteLlm.gatewayUrl": otherAddress() };
  writeFileSync(workspace, JSON.stringify({ folders: roots.map((path) => ({ path })), settings }));
}

before(async () => {
  await new Promise<void>((resolve) => other.listen(0, "127.0.0.1", resolve));
  await code.start(await server.start(), server.home);
});
after(() => code.stop().finally(() => other.close() && server.stop()));

code.step("the token is set by command, and a pinned model is shown and locked", async () => {
  writeWorkspace("web", "api");
  await code.openChat({ workspace });
  await code.shows("Sign in to Remote LLM");
  await code.command("Remote LLM: Set Token");
  for (const [question, answer] of [
    ["Gateway address", GATEWAY],
    ["Your token", bob.token],
  ] as const) {
    await code.page.locator(".quick-input-message", { hasText: question }).waitFor();
    await code.page.locator(".quick-input-box input").fill(answer);
    await code.page.keyboard.press("Enter");
  }
  await code.shows("What shall we do in web?");
  assert(await code.chat.getByLabel("Model", { exact: true }).isDisabled());
  await code.command("Remote LLM: Show Assigned Model");
  await code.page.locator(".notification-toast", { hasText: "pinned the model gpt" }).waitFor();
  await code.command("Notifications: Clear All Notifications");
});

code.step("the active file's root is edited, and shown", async () => {
  await script([run("echo '// edited' >> src/main.ts")], ["Edited."]);
  await code.openFile(api, "src/main.ts");
  await code.shows("What shall we do in api?");
  await code.send("Edit main");
  await code.finishes("Edited.");
  assert.equal(api.read("src/main.ts"), "// api\n");
  await code.button("Apply all").click();

  await api.holds("src/main.ts", /api\n\/\/ edited/);
  assert.equal(web.read("src/main.ts"), "// web\n");
  await code.openFile(web, "src/main.ts");
  await code.shows("The open file is in web.");
  await code.button("api").waitFor();
});

code.step("the chat and its session outlast a new order of the roots", async () => {
  await script(["Still here."]);
  writeWorkspace("api", "web");
  await code.reload();
  await code.shows("Edited.");
  await code.send("And now?");
  await code.finishes("Still here.");
  assert.match(await lastRequest(), /Edit main/);
});

code.step("when Secret Storage forgets, sign-in is offered", async () => {
  await code.page.evaluate(() => localStorage.setItem("secrets.provider", "damaged"));
  await code.openChat({ ew: "true" });
  await code.signIn(bob.token);
});

code.step("with no folder, nothing is uploaded", async () => {
  await code.shows("You can chat, but nothing is uploaded");
  await code.send("!echo files-$(ls | wc -l)");
  await code.finishes("files-0");
});

code.step("the token goes only to the gateway that it was saved for", async () => {
  server.configure({ "remoteLlm.gatewayUrl": otherAddress() });
  await code.shows("Sign in to Remote LLM");
  await eventually(async () => {
    assert.equal(await code.chat.locator("[name=gateway]").inputValue(), otherAddress());
  });
  assert.deepEqual(heard, []);

  server.configure({ "remoteLlm.gatewayUrl": GATEWAY });
  await code.shows("files-0");
});

code.step("a spent limit is told, and a withdrawn token leads back to sign-in", async () => {
  await changeUser(bob.id, { tokenLimit: 1 });
  await code.send("More");
  await code.chat.getByRole("alert").filter({ hasText: /limit/ }).waitFor();
  await changeUser(bob.id, { disabled: true });
  await code.shows("does not accept this token");
});

code.step("a new colleague signs in with the browser, and sees dollars", async () => {
  await addGroup({ name: "design", costLimit: 50 });
  const opened = code.page.context().waitForEvent("page");
  await code.signIn("");
  const told = await code.toast("Confirm the code").innerText();
  const [, shown, address] = told.match(/code (\S+) at (\S+)/) ?? assert.fail(told);
  await code.screenshot("sign-in");
  // code-server opens a loopback address through its own proxy, so the address is typed.
  const browser = await opened;
  await browser.goto(`${address}?code=${shown}`);
  await browser.getByRole("button", { name: "Yes, sign in" }).click();
  await browser.getByLabel("Account").fill("eve");
  await browser.getByRole("button", { name: "Log in" }).click();
  await browser.getByText("You are signed in as eve").waitFor();
  await browser.close();

  await code.shows("$50.00 left");
  await script(["Welcome."]);
  await code.send("Hello");
  await code.chat.locator(".turn-end", { hasText: "$" }).waitFor();
  await code.screenshot("dollars");
});
