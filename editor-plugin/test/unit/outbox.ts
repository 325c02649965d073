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

test("a queued prompt keeps its options, and one that was not sent takes the new ones", () => {
  const outbox = outboxWith("one");
  outbox.keepOptions({ mode: "auto" });
  outbox.keepOptions({ mode: "ask", model: "gpt" });
  assert.deepEqual(outbox.waiting[0]?.options, { mode: "auto", model: "gpt" });
  outbox.paused = true;
  outbox.keepOptions({ model: "claude" });
  assert.deepEqual(outbox.waiting[0]?.options, { mode: "auto" });
});

test("after a reload, a steering message is queued unless the turn took it", () => {
  const before = new Outbox();
  before.steering = ["taken", "lost"].map((id) => ({ id, text: id, blocks: [] }));
  const after = new Outbox();
  after.restore(before.save());
  after.settle(new Set(["taken"]));
  assert.deepEqual(after.waiting, before.steering.slice(1));
});
