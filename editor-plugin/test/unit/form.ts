import assert from "node:assert/strict";
import { test } from "node:test";
import { contentOf, fieldsOf, isComplete } from "../../src/shared/form.ts";

const fields = fieldsOf({
  properties: {
    colour: { type: "string", enum: ["red", "blue"] },
    colour_custom: { type: "string" },
    count: { type: "integer" },
    parts: { type: "array", items: { anyOf: [{ const: "a", title: "A" }] }, minItems: 2 },
  },
});

function answer(entries: Record<string, string[]>) {
  return contentOf(fields, (name) => entries[name] ?? []);
}

test("free text goes with its choice, and an answer has only what was entered", () => {
  assert.deepEqual(
    fields.map(({ name, other }) => other ?? name),
    ["colour_custom", "count", "parts"],
  );
  assert.deepEqual(answer({ colour_custom: [" ochre "], count: ["0"] }), {
    colour_custom: "ochre",
    count: 0,
  });
});

test("an empty form is no answer, and neither are too few ticks", () => {
  assert(!isComplete(fields, answer({ colour_custom: [" "], count: [""] })));
  assert(!isComplete(fields, answer({ parts: ["a"] })));
  assert(isComplete(fields, answer({ colour: ["red"] })));
});
