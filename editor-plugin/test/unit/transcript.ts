import assert from "node:assert/strict";
import { test } from "node:test";
import type { TurnEnd } from "../../src/shared/contract.ts";
import { LIVE_OUTPUT_LIMIT } from "../../src/shared/thread.ts";
import { Transcript } from "../../src/shared/transcript.ts";

const AT = "2027-01-01T00:00:00Z";
const NO_CHANGES = { session: "s", chat: null, at: AT, files: [], commits: [], git: null };

function turn(transcript: Transcript, id: string, work: () => void, end: Partial<TurnEnd> = {}) {
  const usage = { input: 1, cacheRead: 2, cacheWrite: 3, output: 4, estimated: false };
  const common = { type: "log", turn: id, at: AT } as const;
  transcript.log({ ...common, kind: "turnStarted", model: "gpt", mode: "auto" });
  transcript.update({ sessionUpdate: "user_message_chunk", content: { type: "text", text: id } });
  work();
  transcript.log({ ...common, kind: "turnEnded", stopReason: "end_turn", usage, ...end });
}

function kinds({ items }: Transcript): string {
  return items.map((item) => item.kind).join(" ");
}

test("a call that a stop cut short has failed, and its id can be used again", () => {
  const transcript = new Transcript();
  const call = () =>
    transcript.update({ sessionUpdate: "tool_call", toolCallId: "1", title: "ls" });
  turn(transcript, "a", call, { stopReason: "cancelled" });
  turn(transcript, "b", call);
  const statuses = transcript.items.flatMap((item) =>
    item.kind === "tool" ? item.call.status : [],
  );
  assert.deepEqual(statuses, ["failed", "completed"]);
});

test("live output is bounded, and a permission request gets what was said of its call", () => {
  const transcript = new Transcript();
  transcript.update({ sessionUpdate: "tool_call", toolCallId: "1", title: "ls", kind: "execute" });
  for (const output of ["x".repeat(LIVE_OUTPUT_LIMIT), "end"]) {
    const _meta = { "remote-llm": { output } };
    transcript.update({ sessionUpdate: "tool_call_update", toolCallId: "1", _meta });
  }
  const [item] = transcript.items;
  assert(item?.kind === "tool" && item.output.endsWith("xend"));
  assert.equal(item.output.length, LIVE_OUTPUT_LIMIT);
  assert.equal(transcript.completed({ toolCallId: "1", title: null }).title, "ls");
});

test("a failure that is told three times shows once for each turn", () => {
  const transcript = new Transcript();
  const failure = { kind: "limitSpent", message: "the limit is spent" } as const;
  for (const id of ["a", "b"]) {
    turn(transcript, id, () => {}, { failure });
    transcript.fail(failure);
    transcript.fail(failure);
  }
  assert.equal(kinds(transcript), "user failure end user failure end");
});

test("changes go to their own turn, once, and those of no turn to the end", () => {
  const transcript = new Transcript();
  turn(transcript, "a", () => {});
  turn(transcript, "b", () => {});
  for (const [number, turn] of [
    [1, "a"],
    [2, null],
    [3, "a"],
    [1, "a"],
    [2, null],
  ] as const) {
    transcript.report({ number, turn, ...NO_CHANGES });
  }
  const ends = transcript.items.filter((item) => item.kind === "end");
  assert.deepEqual(
    ends.map((end) => end.reports.map(({ number }) => number)),
    [[1, 3], [], [2]],
  );
});

test("cards follow the history: of ended turns of this chat, until they expire", () => {
  const transcript = new Transcript();
  const history = ["a", "other", "b"].map((turn, place) => ({
    number: place + 1,
    turn,
    ...NO_CHANGES,
  }));
  const cards = () =>
    transcript.items.flatMap((it) => (it.kind === "end" ? it.reports : [])).map((it) => it.number);
  turn(transcript, "a", () => {});
  turn(transcript, "b", () => {
    transcript.follow(history);
    assert.deepEqual(cards(), [1]);
  });
  transcript.follow(history);
  assert.deepEqual(cards(), [1, 3]);
  transcript.follow(history.slice(1, 2));
  assert.deepEqual(cards(), [3]);
});

test("a subagent speaks under its heading, and a rewind drops turns with their tasks", () => {
  const transcript = new Transcript();
  const task = { id: "t", kind: "subagent", title: "Look", state: "running" } as const;
  const content = { type: "text", text: "Found" } as const;
  turn(transcript, "a", () => {
    transcript.log({ type: "log", kind: "steered", message: "m" });
    transcript.update({ sessionUpdate: "user_message_chunk", content });
  });
  turn(transcript, "b", () => {
    transcript.log({ type: "log", kind: "task", task });
    const update = { sessionUpdate: "agent_message_chunk", content } as const;
    transcript.log({ type: "log", kind: "taskUpdate", task: "t", update });
  });
  assert.equal(kinds(transcript), "user user end user task end");
  const items = [{ kind: "text", text: "Found" }];
  assert.deepEqual(transcript.items[4], { kind: "task", task, items });

  transcript.log({ type: "log", kind: "rewound", before: "b", firstEvent: 5, text: "" });
  assert.equal(kinds(transcript), "user user end rewound");
  assert.deepEqual(transcript.runningTasks, []);
});
