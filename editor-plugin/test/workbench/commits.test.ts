/** A turn's commits on its card. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { after, before } from "node:test";
import { CodeServer } from "./code-server.ts";
import { addUser, eventually, Folder, GATEWAY } from "./rig.ts";
import { Workbench } from "./workbench.ts";

const server = new CodeServer();
const desk = new Folder(join(server.home, "desk"), { "a.txt": "a\n" });
const { token } = await addUser({ name: "gil" });
const code = new Workbench();
const card = (turn: number) =>
  code.chat.locator(".changes", { has: code.chat.getByText(`Turn ${turn}`, { exact: true }) });
const git = (words: string) =>
  execFileSync("git", words.split(" "), { cwd: desk.root, encoding: "utf8" }).trim();
const isAt = (subject: string) =>
  eventually(() => assert.equal(git("log -1 --format=%s"), subject));

before(async () => {
  for (const words of ["config user.name Gil", "config user.email gil@example.test"]) git(words);
  for (const words of ["add a.txt", "commit -m Start"]) git(words);
  await code.start(await server.start(), server.home);
  server.client(desk.root, ["login", GATEWAY, "--token", token]);
  await code.begin(desk.root, token);
});
after(() => code.stop().finally(() => server.stop()));

code.step(
  "the card lists the commits, and those that are held have their own buttons",
  async () => {
    await code.send(
      "!git switch -qc feature; echo b >>a.txt; git commit -qam 'Add a <b>line</b>'; git tag v1",
    );
    await card(1).getByText("1 file changed · 1 commit").waitFor();
    await card(1).getByText("Add a <b>line</b>").waitFor();
    await code.chat.locator('[role=log][aria-busy="false"]').waitFor();

    await code.send("!git tag -d v1; git reset -q --hard main");
    await card(2).getByText("a commit that is nowhere else would be dropped").waitFor();
    await code.button("Discard commits", card(2)).click();
    await code.button("Restore commits", card(2)).waitFor();
    await card(2).locator(".file").getByText("Discarded").waitFor();
    await isAt("Add a <b>line</b>");
  },
);

code.step("Revert all takes the commits back", async () => {
  await code.button("Revert all", card(1)).click();
  await code.button("Restore commits", card(1)).waitFor();
  await isAt("Start");
  assert.equal(git("status --short --branch"), "## main");
});
