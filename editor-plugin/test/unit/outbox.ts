import assert from "node:assert/strict";
import { test } from "node:test";
import { Outbox } from "../../src/host/outbox.ts";

function outboxWith(...texts: string[]): Outbox {
  const outbox = new Outbox();
  for (const text of texts) outbox.add({ id: text, text, blocks: [] });
  return outbox;
}

test("after a reload, a prompt is sent again only if no turn came of it, and only when asked", () => {
  const before = outboxWith("one", "two");
  before.take();
  for (const [started, next, waiting] of [
    [["one"], "two", []],
    [["one", "two"], undefined, []],
    [["other"], undefined, ["one", "two"]],
  ] as const) {
    const after = new Outbox();
    after.restore(JSON.parse(JSON.stringify(before.save())));
    after.settle(new Set(started));
    assert.equal(after.take()?.text, next);
    assert.deepEqual(
      after.waiting.map((prompt) => prompt.text),
      waiting,
    );
  }
});

test("a new prompt passes a paused queue and leaves it paused", () => {
  const outbox = outboxWith("old");
  outbox.paused = true;
  outbox.add({ id: "new", text: "new", blocks: [] });
  assert.equal(outbox.take()?.text, "new");
  outbox.settle(new Set(["new"]));
  assert.equal(outbox.take(), null);
});

test("a pause with nothing queued holds nothing back", () => {
  const outbox = outboxWith();
  outbox.paused = true;
  outbox.add({ id: "new", text: "new", blocks: [] });
  assert.equal(outbox.paused, false);
});
