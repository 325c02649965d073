import assert from "node:assert/strict";
import { test } from "node:test";
import type { ChatInfo, JobInfo } from "../../src/browser/bodies.ts";
import { Feed } from "../../src/browser/feed.ts";
import { filesIn } from "../../src/browser/patch.ts";
import { addressOf, routeOf } from "../../src/browser/routes.ts";
import { rowsOf, startingPoints } from "../../src/browser/rows.ts";
import { type Message, Unsent } from "../../src/browser/unsent.ts";
import { ago } from "../../src/shared/words.ts";

test("an address names a screen only with plain ids", () => {
  for (const address of ["#/", "#/account", "#/chat/a-1/b_2", "#/new/a/b", "#/diff/a/b/c"]) {
    assert.equal(addressOf(routeOf(address)), address);
  }
  for (const address of ["", "#/chat/a", "#/chat/../b", "#/chat/a/b?c", "#/diff/a/b/%2e", "#/x"]) {
    assert.deepEqual(routeOf(address), { screen: "list" }, address);
  }
});

test("what waits for an answer is listed first, however old it is", () => {
  const at = (day: number) => `2030-01-0${day}T00:00:00Z`;
  const chat = (id: string, day: number, more = {}) =>
    ({ id, session: "s", activeAt: at(day), ...more }) as ChatInfo;
  const job = { id: "j", chat: "job", state: "done", createdAt: at(4) } as JobInfo;
  const chats = [chat("old", 3), chat("new", 5), chat("runs", 2, { running: true })];
  const rows = rowsOf([...chats, chat("asks", 1, { running: true, asks: true })], [job], []);
  assert.deepEqual(
    rows.map(({ chat }) => chat),
    ["asks", "runs", "new", "job", "old"],
  );

  const sessions = [
    ["j", "p"],
    ["newer", "p"],
    ["older", "p"],
    ["namesake", "q"],
  ] as const;
  const points = startingPoints(
    sessions.map(([id, project]) => ({ id, project, label: "shop" })),
    [job],
  );
  assert.deepEqual(
    points.map(({ id }) => id),
    ["newer", "namesake"],
  );
});

test("messages go out once for each link, and in their order", () => {
  const message = (id: string, way: Message["way"]) => ({ id, way, text: id, images: [] });
  const unsent = new Unsent(
    [message("a", "steer"), message("b", "prompt"), message("c", "held")],
    () => {},
  );
  const due = () => unsent.takeDue().map(({ id, way }) => `${way} ${id}`);
  assert.deepEqual([due(), due()], [["steer a"], []]);
  unsent.makePrompt("a");
  assert.deepEqual(due(), ["prompt a", "prompt b"]);
  unsent.remove("a");
  unsent.linkLost();
  assert.deepEqual(due(), ["prompt b"]);
  unsent.release(() => "d");
  assert.deepEqual(due(), ["prompt d"]);
});

test("an event counts once, and a question that is not offered again is gone", () => {
  const sent: object[] = [];
  const feed = new Feed(
    (frame) => sent.push(frame),
    () => {},
  );
  const say = (event: number, text: string) => {
    const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text } };
    feed.receive({
      method: "session/update",
      params: { update, _meta: { "remote-llm": { event } } },
    });
  };
  const ask = (id: string) => {
    const _meta = { "remote-llm": { local: { kind: "commandAsked", command: "ls" } } };
    const params = { toolCall: { toolCallId: id }, options: [], _meta };
    feed.receive({ id, method: "session/request_permission", params });
  };
  for (const [event, text] of [
    [1, "a"],
    [3, "b"],
    [3, "b"],
    [1, "a"],
  ] as const)
    say(event, text);
  assert.deepEqual(feed.transcript.items, [{ kind: "text", text: "ab" }]);

  for (const id of ["stays", "gone"]) ask(id);
  const [first] = feed.questions.all;
  feed.beginReplay();
  ask("stays");
  feed.endReplay(true, []);
  assert.deepEqual([feed.questions.all, first?.kind, sent], [[first], "permission", []]);
});

test("a commit's patch is split by file, whatever its lines say", () => {
  const patch = `diff --git a/a b.txt b/a b.txt
index 1..2 100644
--- a/a b.txt
+++ b/a b.txt
@@ -1 +1 @@
-old
+diff --git a/x b/x
@@ -9 +9 @@
+end
\\ No newline at end of file
diff --git a/old b/new
rename from old`;
  assert.deepEqual(filesIn(patch), [
    { name: "a b.txt", lines: ["-old", "+diff --git a/x b/x", "@", "+end"] },
    { name: "a/old b/new", lines: [" rename from old"] },
  ]);
});

test("an age is rounded down, and is never in the future", () => {
  const after = (minutes: number) => ago("2030-01-01T00:00:00Z", Date.UTC(2030, 0, 1, 0, minutes));
  const expected = ["just now", "59 minutes ago", "47 hours ago", "3 days ago"];
  assert.deepEqual([-5, 59, 2879, 4400].map(after), expected);
});
