/** One user's sitting, from the first run on. */

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { after, before } from "node:test";
import { CodeServer } from "./code-server.ts";
import { addUser, edit, eventually, Folder, lastRequest, run, script, setLinkDown } from "./rig.ts";
import { SHOP } from "./shop.ts";
import { WIDTH, Workbench } from "./workbench.ts";

const server = new CodeServer();
const shop = new Folder(join(server.home, "shop"), SHOP);
const code = new Workbench();

before(async () => code.start(await server.start(), server.home));
after(() => code.stop().finally(() => server.stop()));

code.step("the first run leads through sign-in, on the right", async () => {
  await code.openChat({ folder: shop.root });
  await code.shows("Sign in to Remote LLM");
  assert(Number((await code.frame.boundingBox())?.x) > WIDTH / 2);
  await code.widen();
  await code.signIn("not-a-token");
  await code.shows("does not accept this token");

  await code.signIn((await addUser({ name: "ann", tokenLimit: 2_000_000 })).token);
  await code.shows("What shall we do in shop?");
  await code.shows("2M tokens left");
});

code.step("a command is approved, and the edit shows in the open editor", async () => {
  const steps = [
    { step: "Count quantities", status: "completed" },
    { step: "Run the checks", status: "in_progress" },
  ];
  await script(
    [
      { reasoning: "The quantity is never read." },
      edit("src/cart.ts", "item.price,", "item.price * item.quantity,"),
    ],
    [edit("src/cart.ts", "> 50", ">= 50"), { tool: "update_plan", arguments: { steps } }],
    [run("sh check.sh")],
    [
      "The subtotal **ignored quantities**, in `src/cart.ts:4`:\n\n```ts\n",
      "const cost = item.price * item.quantity;\n```\n\n",
      "Shipping is now free from exactly 50, too.",
    ],
  );
  await code.openFile(shop, "src/cart.ts");
  await code.choose("Mode", "ask");
  await code.send("The total is wrong for two of the same item");

  await code.chat.locator(".permission .added", { hasText: "item.quantity" }).waitFor();
  await code.screenshot("permission");
  await code.button("Allow").click();
  await code.chat.locator(".permission .added", { hasText: ">= 50" }).waitFor();
  await code.button("Allow").click({ trial: true });
  await code.prompt.press("Control+Enter");
  await code.chat.locator(".permission", { hasText: "sh check.sh" }).waitFor();
  await code.shows("Plan 1/2");
  await code.button("Allow").click();

  await code.finishes("Shipping is now free");
  await code.shows("ok 2 - shipping");
  await code.editorShows("item.quantity");
  assert.match(await code.lastCard.innerText(), /1 file changed\s+Turn 1\s+\+2 −2/);
  assert.match(await lastRequest(), /\/project\/src\/cart\.ts/);
});

code.step("reasoning unfolds, code is copied, and a file's name opens it at the line", async () => {
  await code.chat.getByText("Reasoning").click();
  await code.shows("The quantity is never read.");
  await code.chat.getByText("Reasoning").click();
  await code.button("Copy", code.chat.locator("figure")).click();
  await eventually(async () => {
    const copied = await code.page.evaluate(() => navigator.clipboard.readText());
    assert.equal(copied, "const cost = item.price * item.quantity;");
  });
  await code.chat.getByRole("link", { name: "src/cart.ts:4" }).click();
  await code.page.getByText("Ln 4, Col 1").waitFor();
});

code.step("one hunk is reverted in the diff editor, and the other kept", async () => {
  await code.lastCard.getByTitle("src/cart.ts").click();
  await code.lens("Revert").nth(1).waitFor();
  await code.screenshot("diff");
  await code.lens("Revert").last().getByText("Revert").click();
  await shop.holds("src/cart.ts", /item\.quantity.*> 50/s);
  await code.lens("Restore").waitFor();
  await code.lastCard.getByText("In part").waitFor();
  await code.page.locator(".modified .view-line", { hasText: "import type" }).click();
  await code.page.keyboard.press("Alt+Y");
  await code.lens("Kept").waitFor();
});

code.step("a reload in the middle of a turn loses nothing", async () => {
  await script(["About to write.", run("echo once >> log.txt")], ["Written."], ["Second answer."]);
  await code.send("Write the log");
  await code.shows("Run this command?");
  await code.send("And then this");
  await code.shows("Queued");
  await code.prompt.fill("half a thought");

  await code.reload();
  await code.button("Allow").click();

  await code.finishes("Second answer.");
  assert.equal(shop.read("log.txt"), "once\n");
  assert.equal(await code.chat.getByText("About to write.").count(), 1);
  assert.equal(await code.prompt.inputValue(), "half a thought");
  assert.match(await code.chat.locator(".changes").first().innerText(), /cart\.ts.*In part/s);
});

code.step("a whole turn is reverted and restored", async () => {
  await code.button("Revert all", code.lastCard).click();
  await eventually(() => assert(!existsSync(join(shop.root, "log.txt"))));
  await code.button("Restore", code.lastCard).click();
  await shop.holds("log.txt", /once/);
});

code.step("the agent sees unsaved text, and typing during its turn is merged", async () => {
  await script([run("cat notes.txt; sed -i s/last/final-line/ notes.txt")], ["Notes edited."]);
  await code.openFile(shop, "notes.txt");
  await code.typeAfter("first", " typed-before");
  await code.send("Edit the notes");
  await code.shows("Run this command?");
  await code.typeAfter("middle", " typed-during");
  await code.button("Allow").click();

  await code.finishes("Notes edited.");
  assert.match(await lastRequest(), /first typed-before/);
  await code.editorShows("final-line");
  await code.command("File: Save All Files");
  await shop.holds("notes.txt", /typed-before.*typed-during.*final-line/s);
});

code.step("typing on the agent's line keeps both sides through a save", async () => {
  await script([run("sed -i s/middle/MIDDLE/ notes.txt")], ["Shouted."]);
  await code.send("Shout");
  await code.shows("Run this command?");
  await code.typeAfter("middle", " mine-too");
  await code.button("Allow").click();

  await code.toast("same lines of notes.txt").waitFor();
  await code.command("File: Save All Files");
  await shop.holds("notes.txt", /<<<<<<<.*mine-too.*=======.*MIDDLE.*>>>>>>>/s);
  await code.command("Notifications: Clear All Notifications");
});

code.step("a conflict and a held change wait for a decision", async () => {
  const command = "sed -i s/name/title/ src/item.ts; echo '{}' > .mcp.json\necho B=2 > .env.local";
  await script([run(command)], ["Renamed the field."]);
  await code.send("Rename it");
  await code.shows("Run this command?");
  shop.write("src/item.ts", SHOP["src/item.ts"].replace("name", "label"));
  await code.button("Allow").click();
  await code.finishes("Renamed the field.");

  await code.chat.locator(".waiting").getByTitle("src/item.ts").click();
  await code.editorShows("title: string");
  await code.editorShows("label: string");
  await code.page.emulateMedia({ colorScheme: "light" });
  await code.chat.locator("body.vscode-light").waitFor();
  await code.screenshot("conflict");
  assert(!existsSync(join(shop.root, ".mcp.json")));
  await code.button("Take the agent's").click();
  await shop.holds("src/item.ts", /title/);
  await code.button("Apply").click();
  await shop.holds(".mcp.json", /{}/);
  await code.button("Fetch").click();
  await code.editorShows("B=2");
});

code.step("a hint is worded for the editor", async () => {
  shop.write(".env.local", "B=mine\n");
  await code.button("Fetch").click();
  await code.toast("Move your file away, and fetch it again.").waitFor();
  await code.command("Notifications: Clear All Notifications");
});

code.step("reverting asks before it touches a held file, or the user's later edit", async () => {
  shop.write("src/item.ts", SHOP["src/item.ts"].replace("name", "heading"));
  await code.send("/undo");
  await code.answer("Revert turn", "Revert");
  await code.answer("Revert these too?", "Revert");
  await code.answer("These lines have changed since", "Merge by hand");
  await code.edits(shop, "src/item.ts");
  await shop.holds("src/item.ts", /<<<<<<<.*heading.*label/s);
  assert(!existsSync(join(shop.root, ".mcp.json")));
});

code.step(
  "a selection in a secret is not sent unasked, and a skipped file has its reason",
  async () => {
    await script(["Nothing seen."]);
    shop.write("dump.sql", "x".repeat(2 << 20));
    await code.openFile(shop, ".env");
    await code.page.keyboard.press("Control+A");
    await code.button(".env:1").waitFor();
    await code.send("Look");
    await code.finishes("Nothing seen.");
    assert.doesNotMatch(await lastRequest(), /made-up-4471/);
    await code.chat.getByText("Not uploaded: 1").click();
    await code.chat.locator(".tray li", { hasText: /dump.sql.*larger than 1 MiB/ }).waitFor();
  },
);

code.step("a selection, problems, a mention and an image reach the model", async () => {
  await script(["All seen."]);
  await code.openFile(shop, "prices.json");
  await code.page.keyboard.press("Control+A");
  await code.page.keyboard.press("Control+Alt+'");
  await eventually(async () => assert.equal(await code.prompt.inputValue(), "@prices.json:1 "));
  await code.button("Problems: 1").click();
  await code.prompt.pressSequentially("and @chs");
  await code.chat.getByRole("option", { name: "check.sh" }).waitFor();
  await code.pasteImage();
  await code.prompt.press("Tab");
  await code.prompt.press("Enter");

  await code.finishes("All seen.");
  const sent = await lastRequest();
  for (const part of ["milk", "prices.json:1:12: error", "/project/check.sh", "data:image/png"]) {
    assert(sent.includes(part), part);
  }
});

code.step("HTML, command links and remote images stay inert", async () => {
  const requests: string[] = [];
  code.page.on("request", (request) => requests.push(request.url()));
  const elsewhere = new URL("/picture.png", code.page.url()).href;
  await script([
    `<img src="${elsewhere}" onerror="document.title='ran'"><script>document.title='ran'</script>\n\n`,
    `[new](command:remoteLlm.newChat) [js](javascript:alert(1)) [up](../config.yaml) ![pic](${elsewhere})\n\n`,
    "<command:remoteLlm.signOut> | a &amp;\u2028b\n\n| x | y |\n|---|--:|\n| 1 | 2 |\n\n- [x] That is all.",
  ]);
  await code.send("Misbehave");
  await code.finishes("That is all.");

  const answer = code.chat.locator(".answer").last();
  assert.match(await answer.innerText(), /<script>document\.title/);
  assert.equal(await answer.locator("img, script, a, [href], [src]").count(), 0);
  assert.deepEqual(await answer.getByRole("link").allInnerTexts(), [" pic"]);
  await answer.evaluate(async (_, address) => {
    const blocked = new Promise((resolve) => addEventListener("securitypolicyviolation", resolve));
    new Image().src = `${address}?policy`;
    await blocked;
  }, elsewhere);
  assert(!requests.includes(elsewhere));
});

code.step(
  "output is live, an outage shows, and Escape stops the turn but keeps the queue",
  async () => {
    await code.choose("Mode", "auto");
    await code.send("!echo $((6 * 7))-so-far; sleep 600");
    await code.shows("42-so-far");
    await code.send("Later");
    await setLinkDown(true);
    await code.shows("The connection dropped.");
    await setLinkDown(false);
    await code.chat.getByRole("img", { name: "Connected", exact: true }).waitFor();

    await code.prompt.press("Escape");
    await code.finishes("Stopped");
    await code.shows("Not sent");
    await code.button("Remove").click();
    await code.chat.locator(".queue").waitFor({ state: "detached" });
  },
);

code.step("the chat opens in a tab, and a long one scrolls back to its start", async () => {
  await code.command("View: Close All Editors");
  await code.command("Remote LLM: Open Chat in a Tab");
  await code.page.locator(".tab", { hasText: "Remote LLM" }).waitFor();
  await eventually(async () => assert(Number((await code.frame.boundingBox())?.x) < WIDTH / 2));
  await code.shows("42-so-far");
  await eventually(async () => {
    await code.chat.locator(".scroller").evaluate((scroller) => scroller.scrollTo(0, -1e6));
    assert.equal(await code.chat.getByText("The total is wrong").count(), 1);
  });
});
