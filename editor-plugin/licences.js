import { readdir, readFile } from "node:fs/promises";

/** The licences of the packages that went into esbuild's `results`. */
export async function licencesOf(results) {
  const inputs = results.flatMap((result) => Object.keys(result.metafile.inputs));
  const packages = inputs.flatMap((path) => path.match(/.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []);
  let notices = "";
  for (const folder of [...new Set(packages)].sort()) {
    for (const name of (await readdir(folder)).filter((name) => /^licen[cs]e/i.test(name)).sort()) {
      const text = await readFile(`${folder}/${name}`, "utf8");
      notices += `== ${folder.split("node_modules/").at(-1)}\n\n${text}\n\n`;
    }
  }
  return notices;
}
