import assert from "node:assert/strict";
import { test } from "node:test";
import table from "../../../crates/protocol/tests/shell_commands.json" with { type: "json" };
import { isShellCommand } from "../../src/shared/commands.ts";

test("a text is a shell command here if it is one for the gateway", () => {
  for (const [text, line] of table)
    assert.equal(isShellCommand(text ?? ""), line !== null, `${text}`);
});
