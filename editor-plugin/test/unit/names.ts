import assert from "node:assert/strict";
import { test } from "node:test";
import { ProjectPaths } from "../../src/host/paths.ts";
import { mention, mentionsIn, parsePlace } from "../../src/shared/mentions.ts";

test("no name in a message leads out of the project", () => {
  const paths = new ProjectPaths("/work/app");
  for (const name of ["src/a.ts", "./src/a.ts", "/work/app/src/a.ts", "/project/src/a.ts"]) {
    assert.deepEqual(paths.ofName(name), ["src/a.ts"], name);
  }
  for (const name of ["../a", "/work/app2/a", "/project/../a", "/project2/a", "a/../../b", "/a"]) {
    assert.deepEqual(paths.ofName(name), [], name);
  }
  assert.deepEqual(paths.ofName("..data/a"), ["..data/a"]);
  assert.equal(paths.ofLocal("/project/a"), null);
  assert.equal(paths.promptUri("a #1.ts", "#L2"), "file:///work/app/a%20%231.ts#L2");
});

test("a relative name is read from the open folder first", () => {
  const paths = new ProjectPaths("/work/app", "/work/app/web");
  assert.deepEqual(paths.ofName("package.json"), ["web/package.json", "package.json"]);
  assert.deepEqual(paths.ofName("/project/package.json"), ["package.json"]);
  for (const path of ["package.json", "web/package.json", "api/a.ts", "web"]) {
    assert.equal(paths.ofName(paths.nameOf(path))[0], path);
  }
});

test("a line is split off in the usual forms", () => {
  for (const name of ["a.ts:3", "a.ts:3:7", "a.ts:3-9", "a.ts#L3", "a.ts#L3-L9"]) {
    assert.deepEqual(parsePlace(name), { path: "a.ts", line: 3 }, name);
  }
  assert.deepEqual(parsePlace("C:\\a.ts"), { path: "C:\\a.ts" });
});

test("mentions are found without punctuation or mail addresses", () => {
  const text = `${mention("my notes.md")} and (@src/a.ts:3), not ann@example.test. @src/a.ts:3?`;
  assert.deepEqual(mentionsIn(text), ["my notes.md", "src/a.ts:3"]);
});
