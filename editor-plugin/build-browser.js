// Bundles the user's page into the server's source, so that building the server needs no Node.
// With --check it writes nothing, and fails if what is there is stale.

import { readFile, writeFile } from "node:fs/promises";
import { basename } from "node:path";
import { build } from "esbuild";
import { licencesOf } from "./licences.js";

const FOLDER = "../crates/browser/assets/built";

const result = await build({
  entryPoints: {
    app: "src/browser/main.tsx",
    worker: "src/worker/main.ts",
    style: "src/browser/style/index.css",
  },
  outdir: FOLDER,
  tsconfig: "src/view/tsconfig.json",
  loader: { ".ttf": "file" },
  assetNames: "[name]",
  charset: "utf8",
  bundle: true,
  minify: true,
  metafile: true,
  write: false,
  logLevel: "warning",
});

const files = result.outputFiles.map(({ path, contents }) => [basename(path), contents]);
for (const [name, content] of [...files, ["licenses.txt", await licencesOf([result])]]) {
  const path = `${FOLDER}/${name}`;
  const stored = await readFile(path).catch(() => null);
  if (stored?.equals(Buffer.from(content))) continue;
  if (process.argv.includes("--check")) {
    console.error(`${name} is stale; run \`npm --prefix editor-plugin run build:browser\``);
    process.exit(1);
  }
  await writeFile(path, content);
}
