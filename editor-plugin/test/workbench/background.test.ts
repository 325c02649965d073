/** What goes on while the user waits or looks elsewhere: uploads, other chats, a dying bridge. */

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { after, before } from "node:test";
import { CodeServer } from "./code-server.ts";
import { addUser, Folder, HOLD, release, run, script, variable } from "./rig.ts";
import { SHOP } from "./shop.ts";
import { Workbench } from "./workbench.ts";

const server = new CodeServer();
const shop = new Folder(join(server.home, "shop"), SHOP);
const code = new Workbench();

before(async () => code.start(await server.start(), server.home));
after(() => code.stop().finally(() => server.stop()));

code.step("a long upload shows a bar that moves", async () => {
  for (let place = 0; place < 50; place++) {
    shop.write(`data/${place}.txt`, randomBytes(750_000).toString("base64"));
  }
  await code.openChat({ folder: shop.root });
  await code.shows("Sign in to Remote LLM");
  await code.widen();
  await code.signIn((await addUser({ name: "cat" })).token, variable("TEST_SLOW_GATEWAY"));
  await code.shows("What shall we do in shop?");
  await code.send("!echo files-$(ls data | wc -l)");

  await code.shows(/Uploading [1-9][\d.]* of [\d.]+ MB/);
  await code.chat.getByRole("progressbar").waitFor();
  await code.finishes("files-50");
  assert.equal(await code.chat.getByRole("progressbar").count(), 0);
});

code.step("a bridge that dies in a turn is replaced, and nothing is lost", async () => {
  await script(["About to write.", run("echo once >> log.txt")], ["Written."], ["Second answer."]);
  await code.choose("Mode", "ask");
  await code.send("Write the log");
  await code.shows("Run this command?");
  await code.send("And then this");
  await code.shows("Queued");
  await code.prompt.fill("half a thought");
  const oldPrompt = await code.prompt.elementHandle();

  process.kill(server.bridge, "SIGKILL");
  await oldPrompt?.waitForElementState("hidden");
  await code.button("Allow").click();

  await code.finishes("Second answer.");
  assert.equal(shop.read("log.txt"), "once\n");
  assert.equal(await code.chat.getByText("About to write.").count(), 1);
  assert.equal(await code.prompt.inputValue(), "half a thought");
});

code.step("a chat that was left tells of its question", async () => {
  await script(["Starting.", HOLD, run("echo a > a.txt")], [HOLD, "It is written."]);
  await code.newChat();
  await code.send("Write a file");
  await code.shows("Starting.");
  await code.newChat();
  await code.shows("The project's usual copy is in use");
  await release();

  const asking = code.toast("“Write a file” is waiting for your answer");
  await asking.waitFor();
  assert.equal(await code.toast("is waiting").count(), 1, "the dead bridge's question is gone");
  await code.button("Open", asking).click();
  await code.shows("Run this command?");
});

code.step("the status bar leads back to a question", async () => {
  await code.newChat();
  await code.statusItem.click();
  await code.button("Allow").click();
});

code.step("a chat that was left tells of its end", async () => {
  await code.newChat();
  await release();

  await code.button("Open", code.toast("“Write a file” has finished")).click();
  await code.finishes("It is written.");
  assert.equal(shop.read("a.txt"), "a\n");
});

code.step("the chat that is shown is deleted, and its changes stay", async () => {
  await code.command("Remote LLM: Delete a Chat");
  await code.pick("Write a file");
  await code.button("Delete", code.page.getByRole("dialog")).click();

  await code.chat.locator(".recent", { hasText: "echo files" }).waitFor();
  assert.equal(await code.chat.getByText("Write a file").count(), 0);
  assert.equal(shop.read("a.txt"), "a\n");
});
