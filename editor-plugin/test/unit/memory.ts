import assert from "node:assert/strict";
import { test } from "node:test";
import { Memory } from "../../src/host/memory.ts";
import { Outbox } from "../../src/host/outbox.ts";

const prompt = (text: string) => ({ id: text, text, blocks: [{ type: "text", text }] });
const FORMAT_1 = {
  "chats.1": [
    {
      folder: "file:///work/app",
      id: "4f1c",
      outbox: {
        waiting: [prompt("two")],
        paused: false,
        sent: { prompt: prompt("one"), turns: 1 },
      },
    },
  ],
  "wishes.1": { model: "gpt", mode: "ask" },
  "draft.1": "half a thought",
  "sidebarIsOpen.1": true,
  "kept.1": [{ cwd: "/work/app", number: 1, path: "a.ts" }],
};

function windowOf(stored: Map<string, unknown>, user: string): Memory {
  const memory = new Memory({
    get: (key: string, fallback?: unknown) => stored.get(key) ?? fallback,
    update: async (key, value) => void stored.set(key, value),
  });
  memory.switchTo(user);
  return memory;
}

test("what format 1 stored opens whole, for the first user only", () => {
  const stored = new Map<string, unknown>(Object.entries(FORMAT_1));
  windowOf(stored, "ann");
  const [bob, ann] = [windowOf(stored, "bob"), windowOf(stored, "ann")];
  for (const name of ["chats", "wishes", "draft", "sidebarIsOpen", "kept"] as const) {
    assert.deepEqual(ann.get(name), FORMAT_1[`${name}.1`]);
  }
  assert.deepEqual([bob.get("draft"), bob.get("chats")], ["", []]);
});

test("a prompt that format 1 had sent waits again only if no turn came of it", () => {
  const [chat] = windowOf(new Map(Object.entries(FORMAT_1)), "ann").get("chats");
  for (const [started, waiting] of [
    [["a"], "one,two"],
    [["a", "b"], "two"],
  ] as const) {
    const outbox = new Outbox();
    outbox.restore(chat?.outbox ?? assert.fail());
    outbox.settle(new Set(started));
    assert.equal(outbox.waiting.map(({ text }) => text).join(), waiting);
  }
});
