/** The cards of changes and of permission requests, off the straight path. */

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { after, before } from "node:test";
import { CodeServer } from "./code-server.ts";
import { addUser, eventually, Folder, GATEWAY, HOLD, release, run, script } from "./rig.ts";
import { WIDTH, Workbench } from "./workbench.ts";

/** Three lines, far enough apart to be a hunk each. */
const three = (...lines: string[]) => `${lines.join("\n-".repeat(7).concat("\n"))}\n`;
const START = three("a1", "b1", "c1");

const server = new CodeServer();
const desk = new Folder(join(server.home, "desk"), { "f.txt": START, "g.txt": "g1\n" });
const { token } = await addUser({ name: "cora" });
const code = new Workbench();
const card = (turn: number) =>
  code.chat.locator(".changes", { has: code.chat.getByText(`Turn ${turn}`, { exact: true }) });
const holds = (text: string) => eventually(() => assert.equal(desk.read("f.txt"), text));

before(async () => {
  await code.start(await server.start(), server.home);
  server.client(desk.root, ["login", GATEWAY, "--token", token]);
  await code.begin(desk.root, token);
});
after(() => code.stop().finally(() => server.stop()));

async function turn(number: number, command: string): Promise<void> {
  await code.send(`!${command}`);
  await card(number).waitFor();
  await code.chat.locator('[role=log][aria-busy="false"]').waitFor();
}

async function setReview(isOn: boolean): Promise<void> {
  server.configure({ "remoteLlm.gatewayUrl": GATEWAY, "remoteLlm.review": isOn });
  await code.chat.getByText("Review on").waitFor({ state: isOn ? "visible" : "detached" });
}

code.step("review holds the next turn of the chat that is open", async () => {
  await setReview(true);
  await turn(1, "sed -i s/1/2/ f.txt g.txt");
  assert.equal(desk.read("f.txt"), START);
});

code.step("Apply all and Revert all take a file of which one hunk is applied", async () => {
  await card(1).getByTitle("f.txt").click();
  await code.lens("Apply").first().getByText("Apply").dblclick();
  await holds(three("a2", "b1", "c1"));
  await code.shows("Some of its hunks wait");
  await code.button("Apply all").click();
  await holds(three("a2", "b2", "c2"));
  await desk.holds("g.txt", /g2/);

  await turn(2, "sed -i s/2/3/ f.txt");
  await card(2).getByTitle("f.txt").click();
  await code.lens("Apply").first().getByText("Apply").click();
  await holds(three("a3", "b2", "c2"));
  await code.button("Revert all", card(2)).click();
  await holds(three("a2", "b2", "c2"));
  await card(2).getByText("Reverted").waitFor();
});

code.step("another chat's turn is named as such, and is never the last turn", async () => {
  await turn(3, "echo held > h.txt");
  await setReview(false);
  await code.command("Remote LLM: New Chat");
  await card(3).getByText("From the chat “!sed -i s/1/2/").waitFor();
  await code.send("/undo");
  await code.toast("This chat has no changes to revert.").waitFor();
  await code.command("Notifications: Clear All Notifications");
  await code.button("Discard all").click();
  await card(3).getByText("Discarded").waitFor();
});

code.step("Cancel on a revert that overlaps a later turn changes nothing", async () => {
  await turn(4, "sed -i 's/a2/a4/; s/c2/c4/' f.txt; echo g4 > g.txt");
  await turn(5, "sed -i s/a4/a5/ f.txt");
  const shown = await card(4).innerText();
  await code.button("Revert all", card(4)).click();
  await code.answer("These lines have changed since", "Cancel");

  await card(4).getByTitle("f.txt").click();
  await code.lens("Revert").nth(1).waitFor();
  assert.deepEqual([desk.read("f.txt"), desk.read("g.txt")], [three("a5", "b2", "c4"), "g4\n"]);
  assert.equal(await card(4).innerText(), shown);
});

code.step("Merge by hand opens the file, and the card says so until it is merged", async () => {
  await code.button("Revert all", card(4)).click();
  await code.answer("These lines have changed since", "Merge by hand");
  await card(4).getByText("Needs merging").waitFor();
  await code.editorShows("<<<<<<<");

  await code.edits(desk, "f.txt");
  await code.page.keyboard.press("Control+A");
  await code.page.keyboard.insertText(START);
  await code.page.keyboard.press("Control+S");
  await card(4).getByText("Needs merging").waitFor({ state: "detached" });
});

code.step("a card follows an undo in a terminal", async () => {
  await turn(6, "echo six > six.txt");
  await code.button("Keep", card(6)).waitFor();
  server.client(desk.root, ["undo"]);
  await card(6).getByText("Reverted").waitFor();
  assert.equal(await code.button("Keep", card(6)).count(), 0);
});

code.step("a choice in a conflict touches only its lines, and can be taken back", async () => {
  const mine = three("a-mine", "b-mine", "c1");
  await script(["Starting.", HOLD, run("sed -i 's/a1/a7/; s/c1/c7/' f.txt")], ["Edited."]);
  await code.send("Edit");
  await code.shows("Starting.");
  desk.write("f.txt", mine);
  await release();

  for (const [choice, first] of [
    ["Keep mine", "a-mine"],
    ["Take the agent's", "a7"],
  ] as const) {
    await code.button(choice, card(7)).click();
    await holds(three(first, "b-mine", "c7"));
    await code.button("Choose again", card(7)).click();
    await holds(mine);
  }
  await code.button("Keep mine", card(7)).click();
  await card(7).getByText("Kept yours").waitFor();
});

code.step("a file in Latin-1 has a diff", async () => {
  server.configure({ "remoteLlm.gatewayUrl": GATEWAY, "files.encoding": "iso88591" });
  desk.write("menu.txt", Buffer.from("café 3\n", "latin1"));
  await turn(8, "LC_ALL=C sed -i s/3/4/ menu.txt");
  await card(8).getByTitle("menu.txt").click();
  await code.editorShows("café 4");
});

code.step("a request to change several files names each above its diff", async () => {
  const patch =
    "*** Begin Patch\n*** Add File: x.txt\n+ex\n*** Add File: y.txt\n+why\n*** End Patch";
  await script([{ tool: "apply_patch", arguments: patch }], ["Left alone."]);
  await code.choose("Mode", "ask");
  await code.send("Patch");
  await code.chat.locator(".permission .panel", { hasText: /x\.txt.*ex.*y\.txt.*why/s }).waitFor();
  await code.button("Deny").click();
  await code.finishes("Left alone.");
});

code.step("a double click or a second key press does not answer the next request", async () => {
  const commands = ["touch first", "touch second", `touch third${"\ntrue".repeat(20)}`];
  const asks = (command: string) => code.chat.locator(".permission", { hasText: command });
  await script(...commands.map((command) => [run(command)]));
  await code.send("Touch them");
  await code.button("Allow").click();
  await asks("touch second").waitFor();
  // The second half of a double click, however late it comes.
  await code.button("Allow").hover();
  await code.button("Allow").click({ trial: true });
  await code.page.mouse.down({ clickCount: 2 });
  await code.page.mouse.up({ clickCount: 2 });

  // This presses again at the instant that the next card appears.
  await code.prompt.evaluate((field) => {
    const key = { key: "Enter", ctrlKey: true, bubbles: true };
    new MutationObserver((_, observer) => {
      if (!document.querySelector(".permission")?.textContent?.includes("touch third")) return;
      observer.disconnect();
      field.dispatchEvent(new KeyboardEvent("keydown", key));
      document.querySelector<HTMLElement>(".permission .primary")?.click();
    }).observe(document.body, { childList: true, subtree: true });
  });
  await asks("touch second").getByRole("button", { name: "Allow", exact: true }).click();
  await code.button("Allow", asks("touch third")).click({ trial: true });
});

code.step("the card has its command once, and a low window keeps the prompt in view", async () => {
  const text = await code.chat.locator(".permission").innerText();
  assert.equal(text.split("touch third").length, 2, text);
  for (let place = 0; place < 5; place++) await code.send(`Queued ${place}`);
  await code.prompt.fill("a long draft\n".repeat(20));
  await code.page.setViewportSize({ width: WIDTH, height: 560 });
  await eventually(async () => {
    const frame = (await code.frame.boundingBox()) ?? assert.fail();
    assert(frame.height < 560);
    for (const part of [code.prompt, code.button("Deny"), code.chat.locator(".bottom > footer")]) {
      const box = (await part.boundingBox()) ?? assert.fail();
      assert(box.y >= frame.y && box.y + box.height <= frame.y + frame.height + 1);
    }
  });
  await code.prompt.press("Escape");
  await code.finishes("Stopped");
  assert.deepEqual(
    ["second", "third"].map((name) => existsSync(join(desk.root, name))),
    [true, false],
  );
});
