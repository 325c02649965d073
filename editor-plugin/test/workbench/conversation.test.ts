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

const server = new CodeServer({ "terminal.integrated.gpuAcceleration": "off" });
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

code.step("the first run offers the personal setup, and a question is a form", async () => {
  await code.shows("~/.codex/AGENTS.md");
  await code.screenshot("personal");
  await code.button("Send my setup").click();
  await code.chat.locator(".personal").waitFor({ state: "detached" });

  const questions = [
    { question: "How should totals be rounded?", options: ["To cents", "Not at all"] },
    { question: "Which need tests?", options: ["subtotal", "shipping"], multiple: true },
  ];
  await script([{ tool: "ask_user", arguments: { questions } }], [plan("Leave the rest.")]);
  await code.choose("Mode", "plan");
  await code.send("Make the cart count quantities", "Enter");
  await code.chat.getByLabel("To cents").check();
  await code.chat.getByLabel("shipping").check();
  await code.chat.getByLabel("Other").last().fill("isEmpty");
  await code.screenshot("question");
  await code.button("Answer").click();

  await code.shows("Carry out this plan?");
  assert.match(await lastRequest(), /Prefer small functions.*To cents.*shipping; isEmpty/);
});

code.step("a plan is sent back, and then approved", async () => {
  await script([plan("Run `check.sh`.")]);
  await code.chat.locator(".proposal").getByRole("heading", { name: "Count quantities" }).waitFor();
  await code.button("Revise").click();
  await code.chat.getByLabel("What should change in the plan?").fill("Check it too");
  await code.button("Send back").click();
  await code.chat.locator(".proposal", { hasText: "check.sh" }).waitFor();
  await code.screenshot("plan");
  assert.match(await lastRequest(), /Check it too/);

  await script(
    [edit("src/cart.ts", "item.price", "item.price * item.quantity")],
    [run("seq 300; echo at $PWD/src/cart.ts:4")],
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
  await output.getByText(/^1\s2\s3\s/).waitFor();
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
  assert.equal(await code.chat.locator(".turn-end").count(), 2);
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
    await code.screenshot("retry");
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
    await code.toast("This is a fork").waitFor();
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
  await code.screenshot("local");
  assert(!has("../outside.txt"));
  await code.button("Run it", card).click();
  await code.finishes("It ran at home.");
  assert(has("../outside.txt"));
});

code.step("the terminal is in the sandbox, and its server's port opens", async () => {
  await code.send("/shell");
  await code.page.locator(".xterm-rows", { hasText: "/project" }).waitFor();
  await code.page.locator(".xterm:visible").click();
  await code.page.keyboard.type("python3 -m http.server 8123\n");
  await code.shows("Port 8123 is listening in the sandbox");
  await code.screenshot("shell");
  const opened = code.page.context().waitForEvent("page");
  await code.button("Open in browser").click();
  await opened;
  const [, port] = /localhost:(\d+)/.exec(await code.chat.locator(".port").innerText()) ?? [];
  assert.equal(await (await fetch(`http://127.0.0.1:${port}/notes.txt`)).text(), SHOP["notes.txt"]);
});
