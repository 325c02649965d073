/** Unsaved text that meets a turn's changes: across a closed window, a rename and a deletion. */

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { after, before } from "node:test";
import { CodeServer } from "./code-server.ts";
import {
  addUser,
  eventually,
  Folder,
  GATEWAY,
  HOLD,
  lastRequest,
  release,
  run,
  script,
  turnsEnd,
} from "./rig.ts";
import { Workbench } from "./workbench.ts";

const REOPENINGS = Number(process.env.EDITOR_REOPENINGS ?? 2);
const NAMES = ["one", "two", "three"];
const FILES = NAMES.map((name) => `${name}.txt`);

const server = new CodeServer({ "workbench.editor.enablePreview": false });
const start = (name: string) => `top-of-${name}\n\n\n\nend-of-${name}\n`;
const notes = new Folder(
  join(server.home, "notes"),
  Object.fromEntries([...NAMES, "old", "gone", "clash"].map((it) => [`${it}.txt`, start(it)])),
);
const { token } = await addUser({ name: "tess" });
const code = new Workbench();

before(async () => {
  // The deletion of a file that was never committed would wait for the user.
  notes.commit();
  await code.start(await server.start(), server.home);
  server.client(notes.root, ["login", GATEWAY, "--token", token]);
  await code.begin(notes.root, token);
});
after(() => code.stop().finally(() => server.stop()));

/** The command runs once the test releases the model. */
async function startTurn(name: string, command: string): Promise<void> {
  await script([`Starting ${name}.`, HOLD, run(command)], [`Ended ${name}.`]);
  await code.send(name);
  await code.shows(`Starting ${name}.`);
}

async function typeIn(name: string, line: string, text: string): Promise<void> {
  await code.openFile(notes, `${name}.txt`);
  await code.typeAfter(`${line}-of-${name}`, text);
}

for (let round = 1; round <= REOPENINGS; round++) {
  code.step(`typing and a turn both outlast a closed window, round ${round}`, async () => {
    const [typed, edited] = [` typed${round}.`, ` edited${round}.`];
    await startTurn(
      `round ${round}`,
      `sed -i '/^end/s/ .*//; /^end/s/$/${edited}/' ${FILES.join(" ")}`,
    );
    for (const name of NAMES) await typeIn(name, "top", typed);
    await server.backsUp(typed, NAMES.length);
    await code.page.goto("about:blank");
    await release();
    await turnsEnd(token);
    // The changes reach the disk before the window opens, or while it restores its buffers.
    if (round % 2 === 0) server.client(notes.root, ["exec", "--", "true"]);
    await code.visit({ folder: notes.root });

    await code.finishes(`Ended round ${round}.`);
    await code.lastCard.getByText(`Turn ${round}`, { exact: true }).waitFor();
    await code.editorShows(edited.trim());
    if (round === 1) await code.reload();
    await code.send(
      `!echo both-${round}-$(grep -l '${typed}' *.txt | xargs grep -l '${edited}' | wc -l)`,
    );
    await code.finishes(`both-${round}-3`);
    const all = Array.from({ length: round }, (_, place) => ` typed${place + 1}.`).join("");
    for (const name of NAMES) {
      assert.equal(
        notes.read(`${name}.txt`),
        `top-of-${name}${all}\n\n\n\nend-of-${name}${edited}\n`,
      );
    }
  });
}

code.step(
  "typing in a file that is moved or deleted is a conflict, and the queue waits",
  async () => {
    await startTurn("tidying", "mv old.txt new.txt; rm gone.txt");
    await typeIn("old", "top", " moved-along");
    await typeIn("gone", "top", " still-wanted");
    await code.send("!echo queue-$((1 + 1))");
    await release();

    await code.shows("old.txt was moved to new.txt");
    await code.shows("gone.txt was deleted");
    await code.shows("Not sent");
    await code.screenshot("orphans");
    assert(!["old.txt", "gone.txt"].some((name) => existsSync(join(notes.root, name))));

    await code.button("Move my text there").click();
    await code.chat.getByText("old.txt was moved").waitFor({ state: "detached" });
    await code.button("Keep my file").click();
    await code.chat.locator(".orphan").waitFor({ state: "detached" });
    await code.button("Send now").click();
    await code.finishes("queue-2");
    assert.match(notes.read("new.txt"), /top-of-old moved-along/);
    assert.match(notes.read("gone.txt"), /still-wanted/);
    assert(!existsSync(join(notes.root, "old.txt")));
  },
);

code.step("a queued prompt does not save or upload conflict markers", async () => {
  await startTurn("clashing", "sed -i '1s/$/ theirs/' clash.txt");
  await typeIn("clash", "top", " mine");
  await code.send("And next");
  await release();

  await code.shows("clash.txt has conflict markers");
  await code.shows("Not sent");
  await code.editorShows("<<<<<<<");
  assert.equal(notes.read("clash.txt"), start("clash").replace("\n", " theirs\n"));
  assert.doesNotMatch(await lastRequest(), /And next/);

  await script(["Went on."]);
  await code.openFile(notes, "clash.txt");
  await code.page.keyboard.press("Control+A");
  await code.page.keyboard.insertText("settled");
  await code.editorShows("settled");
  await code.command("Notifications: Clear All Notifications");
  await code.button("Send now").click();
  await code.finishes("Went on.");
  await eventually(() => assert.equal(notes.read("clash.txt"), "settled"));
});
