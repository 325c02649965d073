import assert from "node:assert/strict";
import { test } from "node:test";
import { forEditor, withLocalTimes } from "../../src/shared/failures.ts";
import { setTimeZone } from "../../src/shared/words.ts";

test("a hint names a command of the terminal only where there is no other way", () => {
  const operator = "if this lasts, the operator can run `remote-llm-server doctor`";
  for (const [hint, expected] of [
    ["`remote-llm models` lists what you can pick", "Choose another model below the prompt."],
    ["wait for a turn to end; `remote-llm sessions` shows them", "wait for a turn to end"],
    ["end a chat, or use --session NAME", "end a chat"],
    ["delete old sessions (`remote-llm sessions`), or ask", "delete old sessions, or ask"],
    ["`remote-llm exec -- ls` shows it; links are not followed", "links are not followed"],
    ["`remote-llm fetch 4f` brings them", "In a terminal: `remote-llm fetch 4f` brings them"],
    [operator, operator],
  ]) {
    assert.equal(forEditor({ message: "", hint }).hint, expected);
  }
});

test("the server's times are shown in the user's zone", () => {
  setTimeZone("Asia/Tokyo");
  assert.match(withLocalTimes("on 2027-02-01 at 00:00 UTC."), /^on Feb 1, 2027, 9:00\sAM\.$/);
  assert.match(withLocalTimes("2027-02-01 at 00:00 UTC+01:00"), /^Feb 1, 2027, 8:00\sAM$/);
});
