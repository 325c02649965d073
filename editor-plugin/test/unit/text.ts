import assert from "node:assert/strict";
import { test } from "node:test";
import english from "../../package.nls.json" with { type: "json" };
import titles from "../../package.nls.ru.json" with { type: "json" };
import russian from "../../src/shared/ru.json" with { type: "json" };
import {
  asSentence,
  isWebAddress,
  plainOutput,
  shortened,
  visible,
  withoutLinks,
} from "../../src/shared/text.ts";

test("output is shown as a terminal would leave it", () => {
  assert.equal(plainOutput("\x1b[1;32mok\x1b[0m\r\n10%\r90%\rdone\n"), "ok\ndone");
});

test("a command cannot hide a part of itself", () => {
  assert.equal(visible("ls\r\u202erm\u200b\n\tя"), "ls\\u{d}\\u{202e}rm\\u{200b}\n\tя");
});

test("a title is one line, and is not cut inside a character", () => {
  assert.equal(shortened(" a\n b ", 3), "a b");
  assert.equal(shortened("😀😀😀😀", 3), "😀😀…");
});

test("a notice begins with a capital, unless it begins with a name", () => {
  assert.equal(asSentence("the copy is in use"), "The copy is in use");
  assert.equal(asSentence("a.txt is not uploaded"), "a.txt is not uploaded");
});

test("only web addresses are links, and a notification has none", () => {
  assert(isWebAddress("HTTPS://example.test"));
  for (const address of ["command:x", "vscode://x", "javascript:1", "file:///a", " http://a"]) {
    assert(!isWebAddress(address), address);
  }
  assert.equal(withoutLinks("[a](command:x)"), "[a] (command:x)");
});

test("the Russian has every title, and every value of each phrase", () => {
  assert.deepEqual(Object.keys(titles), Object.keys(english));
  const values = (text: string) => text.match(/\{\d\}/g)?.sort();
  for (const [phrase, translation] of Object.entries(russian.phrases)) {
    assert.deepEqual(values(translation), values(phrase), phrase);
  }
});
