/** Questions, plans, steering, tasks, going back, and what joins the sandbox to this machine. */

import assert from "node:assert/strict";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before } from "node:test";
import { CodeServer } from "./code-server.ts";
import {
  addUser,
  edit,
  eventually,
  Folder,
  HOLD,
  lastRequest,
  release,
  run,
  script,
} from "./rig.ts";
import { SHOP } from "./shop.ts";
import { Workbench } from "./workbench.ts";

const server = new CodeServer({
  "terminal.integrated.gpuAcceleration": "off",
  // The editor's own offer of a port would cover the chat's.
  "remote.autoForwardPorts": false,
});
const shop = new Folder(join(server.home, "shop"), SHOP);
const { token } = await addUser({ name: "hal" });
const code = new Workbench();
const has = (path: string) => existsSync(join(shop.root, path));
const plan = (last: string) => ({
  tool: "present_plan",
  arguments: {
    plan: `## Count quantities\n\n1. Multiply by \`quantity\` in \`src/cart.ts\`.\n2. ${last}`,
  },
});

before(async () => {
  mkdirSync(join(server.home, ".codex"));
  writeFileSync(join(server.home, ".codex/AGENTS.md"), "Prefer small functions.\n");
  await code.start(await server.start(), server.home);
  await code.begin(shop.root, token);
});
after(() => code.stop().finally(() => server.stop()));

code.step("the first run offers the personal setup, and a form outlasts the bridge", async () => {
  await code.shows("~/.codex/AGENTS.md");
  await code.button("Send my setup").click();
  await code.chat.locator(".personal").waitFor({ state: "detached" });

  const questions = [
    { question: "How should totals be rounded?", options: ["To cents", "Not at all"] },
    { question: "Which need tests?", options: ["subtotal", "shipping"], multiple: true },
  ];
  await script([{ tool: "ask_user", arguments: { questions } }], [plan("Leave the rest.")]);
  await code.choose("Mode", "plan");
  await code.send("Make the cart count quantities", "Enter");
  const firstForm = await code.chat.locator(".question").elementHandle();
  process.kill(server.bridge, "SIGKILL");
  await firstForm?.waitForElementState("hidden");
  await code.chat.getByLabel("To cents").check();
  await code.chat.getByLabel("shipping").check();
  await code.chat.getByLabel("Other").last().fill("isEmpty");
  await code.button("Answer").click();

  await code.shows("Carry out this plan?");
  assert.match(await lastRequest(), /Prefer small functions.*To cents.*shipping; isEmpty/);
});

code.step("a plan is rejected, sent back, and then approved", async () => {
  await code.button("Reject").click();
  await code.chat.locator(".turn-end").waitFor();
  assert.equal(shop.read("src/cart.ts"), SHOP["src/cart.ts"]);
  await code.chat.locator(".tool.switch_mode > summary").click();
  await code.shows("Leave the rest.");
  await code.chat.locator(".tool.switch_mode > summary").click();

  await script([plan("Add a test.")], [plan("Run `check.sh`.")]);
  await code.send("Plan it with a test");
  await code.chat.locator(".proposal").getByRole("heading", { name: "Count quantities" }).waitFor();
  await code.button("Revise").click();
  await code.chat.getByLabel("What should change in the plan?").fill("Check it too");
  await code.button("Send back").click();
  await code.chat.locator(".proposal", { hasText: "check.sh" }).waitFor();
  await code.button("Revise").click({ trial: true });
  await code.screenshot("plan", code.chat.locator(".bottom"));
  assert.match(await lastRequest(), /Check it too/);

  await script(
    [edit("src/cart.ts", "item.price", "item.price * item.quantity")],
    [run("seq -f 'ok %g' 300; echo at $PWD/src/cart.ts:4")],
    [{ tool: "run_command", arguments: { command: "sleep 600", background: true } }],
    ["Still at it.", HOLD],
  );
  await code.button("Approve, and switch to auto").click();
  await code.shows("Still at it.");
  assert.equal(await code.chat.getByLabel("Mode", { exact: true }).inputValue(), "auto");
});

code.step("output expands and its paths open, and the changes so far are applied", async () => {
  const output = code.chat.locator(".output");
  await code.chat.getByRole("button", { name: /^Show all 30\d lines$/ }).click();
  await output.getByText(/^ok 1\sok 2\sok 3\s/).waitFor();
  await code.button("Show less").click();
  await output.getByRole("link", { name: "src/cart.ts:4", exact: true }).click();
  await code.edits(shop, "src/cart.ts");

  await code.chat.getByText("Changed so far: 1").click();
  await code.chat.locator(".so-far").getByTitle("src/cart.ts").click();
  await code.page.getByRole("tab", { name: /cart.ts: so far/ }).waitFor();
  await code.screenshot("running");
  assert.doesNotMatch(shop.read("src/cart.ts"), /quantity/);
  await code.button("Apply now").click();
  await shop.holds("src/cart.ts", /item.quantity/);
});

code.step("Enter steers, Tab queues, and a queued prompt keeps its mode", async () => {
  await script(["Steered."], [run("touch queued.txt")], ["The queued one is done."]);
  await code.send("Name it lineTotal", "Enter");
  await code.chat.locator(".prompt:not(.steering)", { hasText: "lineTotal" }).waitFor();
  await code.send("Then add a file", "Tab");
  await code.shows("Queued");
  await code.choose("Mode", "read-only");
  await code.chat.locator(".queue").getByText("auto").waitFor();
  await release();

  await code.finishes("The queued one is done.");
  assert(has("queued.txt"));
  assert.equal((await lastRequest()).split("lineTotal").length, 2);
  assert.equal(await code.chat.locator(".turn-end").count(), 3);
  assert.equal(await code.chat.getByLabel("Mode", { exact: true }).inputValue(), "read-only");
  await code.choose("Mode", "auto");
  await code.button("Stop", code.chat.locator(".tasks")).click();
  await code.chat.locator(".task", { hasText: "Stopped" }).waitFor();
});

code.step(
  "a retry shows both results, and a rewind takes back the chat and the files",
  async () => {
    const last = code.chat.locator(".prompt", { hasText: "Then add a file" });
    await script([run("echo other > retried.txt")], ["I chose another name."]);
    await code.send("/retry gpt", "Enter");
    await code.pick("Then add a file");
    await code.chat.locator(".attempt", { hasText: "I chose another name." }).waitFor();
    await code.button("Take the retry").click();
    await code.chat.locator(".retry").waitFor({ state: "detached" });
    await code.finishes("I chose another name.");
    assert.deepEqual(["queued.txt", "retried.txt"].map(has), [false, true]);

    await last.hover();
    await code.button("Rewind to here", last).click();
    await code.pick("The chat and the files");
    await last.waitFor({ state: "detached" });
    await eventually(async () => assert.equal(await code.prompt.inputValue(), "Then add a file"));
    assert(!has("retried.txt"));

    await code.command("Remote LLM: Fork the Chat");
    await code.shows("This chat is a fork");
    await script(["In the fork."]);
    await code.send("Go on");
    await code.finishes("In the fork.");
    assert.match(await lastRequest(), /lineTotal/);
  },
);

code.step("a command for this machine is shown whole, and runs only on a click", async () => {
  const command = "echo ran > ../outside.txt\necho /project/src/cart.ts";
  await script([{ tool: "run_on_user_machine", arguments: { command } }], ["It ran at home."]);
  await code.send("Run it here");
  const card = code.chat.locator(".local");
  await code.button("Run it", card).click({ trial: true });
  assert.equal(await card.locator("pre").textContent(), command);
  await code.screenshot("local", code.chat.locator(".bottom"));
  await code.prompt.press("Control+Enter");
  assert(!has("../outside.txt"));
  await code.button("Run it", card).click();
  await code.finishes("It ran at home.");
  assert(has("../outside.txt"));
});

code.step("a subagent's work is under its heading", async () => {
  const task = { title: "Find the callers", prompt: "Who calls subtotal?" };
  await script(
    [{ tool: "delegate", arguments: task }],
    [run("grep -rn subtotal src")],
    ["Only shipping calls it.", HOLD],
    ["One caller, then."],
  );
  await code.send("Look around");
  const heading = code.chat.locator(".task", { hasText: task.title });
  await heading.getByText("Only shipping calls it.").waitFor();
  await code.button("Stop", code.chat.locator(".tasks")).waitFor();
  await release();
  await code.finishes("One caller, then.");
});

code.step("a new chat gets the copy that the last one had", async () => {
  await code.send("!mkdir cache && echo '*' > cache/.gitignore && touch cache/kept; echo made-$?");
  await code.finishes("made-0");
  await code.newChat();
  await code.send("!echo found-$(ls cache)");
  await code.finishes("found-kept");
  assert.equal(await code.chat.getByText("usual copy").count(), 0);
});

code.step("the terminal is in the sandbox, and its server's port opens", async () => {
  await code.send("/shell");
  await code.page.locator(".xterm-rows", { hasText: "/project" }).waitFor();
  await code.page.locator(".xterm:visible").click();
  await code.page.keyboard.type("python3 -m http.server 8123\n");
  await code.shows("Port 8123 is listening in the sandbox");
  const opened = code.page.context().waitForEvent("page");
  await code.button("Open in browser").click();
  await (await opened).close();
  const row = await code.chat.locator(".port", { hasText: "localhost:" }).innerText();
  const [, port] = /localhost:(\d+)/.exec(row) ?? [];
  assert.equal(await (await fetch(`http://127.0.0.1:${port}/notes.txt`)).text(), SHOP["notes.txt"]);
});

code.step("a background command ends after the reply, and the agent goes on", async () => {
  const command = "until [ -e /tmp/go ]; do sleep 0.1; done";
  await script(
    [{ tool: "run_command", arguments: { command, background: true } }],
    ["I shall wait for it."],
    [run("echo late > late.txt")],
    ["It has ended."],
  );
  await code.send("Wait in the background");
  await code.finishes("I shall wait for it.");
  await code.page.locator(".xterm:visible").click();
  await code.page.keyboard.press("Control+C");
  await code.page.locator(".xterm-rows", { hasText: /exiting.*\/project\$/ }).waitFor();
  await code.page.keyboard.type("touch /tmp/go\n");

  await code.shows("The agent goes on");
  await code.finishes("It has ended.");
  await shop.holds("late.txt", /late/);
});
