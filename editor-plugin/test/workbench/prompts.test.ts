/** What goes with a prompt, what becomes of one that is not sent, and what the pickers show. The
 * open folder lies below the project's root. */

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before } from "node:test";
import { CodeServer } from "./code-server.ts";
import {
  addUser,
  changeUser,
  eventually,
  Folder,
  HOLD,
  lastRequest,
  refuse,
  release,
  script,
  setLinkDown,
  turnsEnd,
} from "./rig.ts";
import { Workbench } from "./workbench.ts";

const server = new CodeServer();
const repository = new Folder(join(server.home, "repository"), {
  ".gitignore": "build/\n",
  "package.json": '{ "name": "the-root" }\n',
  "web/package.json": '{ "name": "the-web" }\n',
  "web/prices.json": '{ "tea": 3 "milk": 2 }\n',
  "web/build/out.log": "built\n",
});
const folder = join(repository.root, "web");
const pia = await addUser({ name: "pia" });
const code = new Workbench();
let other: Workbench;
const queue = () => code.chat.locator(".queue");
const picker = (name: string) => code.chat.getByLabel(name, { exact: true });

before(async () => {
  await code.start(await server.start(), server.home);
  await code.begin(folder, pia.token);
});
after(() => code.stop().finally(() => server.stop()));

/** Leaves the chat for the editor and comes back, which has it ask what the admin has changed. */
async function comeBack(): Promise<void> {
  await code.openFile(repository, "web/package.json");
  await code.prompt.click();
}

async function deleteChat(title: string): Promise<void> {
  await code.command("Remote LLM: Delete a Chat");
  await code.page.locator(".quick-input-box input").fill(title.slice(0, 6));
  await code.pick(title);
  await code.answer(title, "Delete");
}

code.step("a text that only looks like a command takes what the chips show", async () => {
  await code.openFile(repository, "web/prices.json");
  await code.page.keyboard.press("Control+A");
  await code.prompt.fill("!ls");
  const chip = code.chat.locator('.chip [aria-pressed="false"] .path', { hasText: "prices.json" });
  assert.match(await chip.evaluate((it) => getComputedStyle(it).textDecoration), /line-through/);

  for (const text of ["/api/prices fails. Why?", "// TODO: why?"]) {
    await script([`Seen: ${text}`]);
    await code.prompt.fill(`${text} See @package.json and @build/out.log `);
    await code.button("Problems: 1").click();
    await code.chat.locator(".chip.mention", { hasText: "web/package.json" }).waitFor();
    await code.chat.locator(".chip.caution", { hasText: "web/build/out.log" }).waitFor();
    await code.prompt.press("Enter");

    await code.finishes(`Seen: ${text}`);
    const sent = (await lastRequest()).split(text).at(-1) ?? "";
    for (const part of ["milk", "prices.json:1:12: error", "/project/web/package.json"]) {
      assert(sent.includes(part), part);
    }
    assert.doesNotMatch(sent, /\/project\/(package\.json|web\/build)/);
  }
  await code.shows("web/build/out.log is not uploaded");
});

code.step("a relative link opens the file in the open folder", async () => {
  await script(["Look at [the manifest](package.json)."]);
  await code.send("Where?");
  await code.chat.getByRole("link", { name: "the manifest" }).click();
  await code.editorShows("the-web");
});

code.step("retries are shown", async () => {
  for (let call = 0; call < 6; call++) await refuse(503);
  await code.send("Try");
  await code.chat.getByRole("alert").filter({ hasText: "503" }).waitFor();
  await code.finishes("Retry 5 of 5");
});

code.step("a choice during a turn says that it starts with the next", async () => {
  await script(["Nearly there.", HOLD, "Through at last."]);
  await code.send("Try again");
  await code.shows("Nearly there.");
  await code.choose("Effort", "high");
  await code.shows("From the next turn: Effort");
  await release();
  await code.finishes("Through at last.");
  assert.equal(await code.chat.getByText("From the next turn").count(), 0);
});

code.step("with a second tab, a queued prompt runs once and a removed one never", async () => {
  await script(["Holding.", HOLD, "Held."]);
  await code.send("Hold");
  await code.shows("Holding.");
  for (const name of ["once", "never"]) await code.send(`!echo ${name} >> log.txt`);
  await code.send("!echo last-$((2 * 2))");
  await code.isStored("last-");
  other = await code.secondTab();
  await other.visit({ folder });
  await other.chat.locator(".queue", { hasText: "never" }).waitFor();
  await code.button("Remove", queue().locator("li", { hasText: "never" })).click();
  await queue().getByText("never").waitFor({ state: "detached" });
  await release();

  for (const tab of [code, other]) {
    await tab.chat.locator(".queue").waitFor({ state: "detached" });
    await tab.finishes("last-4");
  }
  await turnsEnd(pia.token);
  assert.equal(repository.read("web/log.txt"), "once\n");
  assert.equal(await code.chat.locator(".prompt", { hasText: "last-" }).count(), 1);
});

code.step(
  "a prompt that is not sent outlasts a deletion that the second tab prevents",
  async () => {
    await code.send("!sleep 600");
    await code.send("Kept through a refusal");
    await queue().getByText("Kept through").waitFor();
    await code.prompt.press("Escape");
    await code.finishes("Not sent");
    await deleteChat("/api/prices fails");
    await code.toast(/open/).waitFor();
    await code.command("Notifications: Clear All Notifications");
    await other.page.close();
    await code.shows("last-4");
    await code.button("Edit", queue()).click();
    await eventually(async () =>
      assert.equal(await code.prompt.inputValue(), "Kept through a refusal"),
    );
  },
);

code.step("a prompt that is not sent outlasts its new chat", async () => {
  await code.newChat();
  await setLinkDown(true);
  await code.send("Never started");
  // Escape does nothing until the view knows of the prompt, and the banner can come first.
  await code.button("Stop").waitFor();
  await code.shows("The connection dropped.");
  await code.prompt.press("Escape");
  await code.shows("Not sent");
  await setLinkDown(false);
  await code.newChat();
  await code.button("Edit", queue()).click();
  await eventually(async () => assert.equal(await code.prompt.inputValue(), "Never started"));
});

code.step("a chat that is opened during an outage opens when it ends", async () => {
  const recent = code.chat.locator(".recent").getByText("/api/prices fails");
  await recent.waitFor();
  await setLinkDown(true);
  await recent.click();
  await code.shows("The connection dropped.");
  await setLinkDown(false);
  await code.shows("last-4");
});

code.step("a title keeps its $(…), and a deleted chat leaves Recent chats", async () => {
  await code.newChat();
  await code.send("!echo $(pwd)-$((3 * 3))");
  await code.finishes("web-9");
  await code.newChat();
  const recent = code.chat.locator(".recent").getByText("$(pwd)");
  await recent.waitFor();
  await deleteChat("!echo $(pwd)");
  await recent.waitFor({ state: "detached" });
});

code.step("an agent's own options are named, and its effort does not go to another", async () => {
  const option = (id: string, values: string[], category?: string) => {
    const options = values.map((value) => ({ value, name: value }));
    return { id, name: id, category, type: "select", currentValue: values[0], options };
  };
  const configOptions = [
    option("level", ["low", "max"], "thought_level"),
    option("Fast", ["Off", "On"]),
    option("Notes", ["Off", "On"]),
  ];
  await code.choose("Model", "scripted");
  await code.send(
    `update ${JSON.stringify({ sessionUpdate: "config_option_update", configOptions })}`,
  );
  await code.send("say Configured");
  await code.chat.locator(".answer", { hasText: "Configured" }).waitFor();
  for (const name of ["Fast", "Notes"]) {
    assert.equal(await picker(name).locator("option:checked").textContent(), `${name}: Off`);
  }
  await code.choose("Effort", "max");

  await code.choose("Model", "gpt");
  assert.equal(await picker("Effort").inputValue(), "default");
  await code.newChat();
  await script(["No effort."]);
  await code.send("Go");
  await code.finishes("No effort.");
  assert.doesNotMatch(await lastRequest(), /"effort":"max"/);
});

code.step("the picker follows a pin, and a pin to an agent leaves its models", async () => {
  for (const [pin, isLocked] of [
    ["scripted", true],
    ["gpt", false],
  ] as const) {
    await changeUser(pia.id, { pinnedModel: pin });
    await comeBack();
    await eventually(async () => assert.equal(await picker("Model").inputValue(), pin));
    assert.equal(await picker("Model").isDisabled(), isLocked);
  }
  await code.choose("Model", "gpt/gpt-5.5");
});

code.step("a limit resets at the same local time wherever it is told", async () => {
  await changeUser(pia.id, { tokenLimit: 1 });
  await code.send("More");
  const told = await code.chat
    .getByRole("alert")
    .filter({ hasText: /resets/ })
    .innerText();
  const [time] = /\w+ \d+, \d{4}, 9:00\sAM/.exec(told) ?? assert.fail(told);
  await code.chat.getByTitle(`Resets ${time}`).waitFor();
  await code.command("Remote LLM: Show Assigned Model");
  await code.toast(time).waitFor();
  await code.command("Notifications: Clear All Notifications");
});

code.step("a draft and its image outlast a reload, and no other user sees them", async () => {
  const signInAs = async (token: string) => {
    await code.command("Remote LLM: Sign Out");
    await code.signIn(token);
    await code.chat.getByRole("img", { name: "Connected", exact: true }).waitFor();
  };
  await code.prompt.fill("my own thought");
  await code.pasteImage();
  await signInAs((await addUser({ name: "quin" })).token);
  assert.equal(await code.prompt.inputValue(), "");
  assert.equal(await code.chat.locator(".composer img, .queue").count(), 0);

  await signInAs(pia.token);
  await code.reload();
  await code.chat.locator(".composer img").waitFor();
  assert.equal(await code.prompt.inputValue(), "my own thought");
});
