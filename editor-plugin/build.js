// Bundles the extension and its view into dist/, with the licences of the packages that went in.

import { rm, writeFile } from "node:fs/promises";
import { build } from "esbuild";
import { licencesOf } from "./licences.js";

const shared = { bundle: true, minify: true, metafile: true, logLevel: "warning" };

await rm("dist", { recursive: true, force: true });
const results = await Promise.all([
  build({
    ...shared,
    entryPoints: ["src/host/extension.ts"],
    outfile: "dist/extension.cjs",
    platform: "node",
    external: ["vscode"],
  }),
  build({
    ...shared,
    entryPoints: { view: "src/view/main.tsx", style: "src/view/style/index.css" },
    outdir: "dist",
    loader: { ".ttf": "file" },
  }),
]);

await writeFile("dist/third-party-notices.txt", await licencesOf(results));
