/** Git's text of a commit, as the lines to draw. */

export interface FilePatch {
  /** Git's own, such as `a/old b/new`, unless both are the same. */
  name: string;
  /** Each starts with its sign. A lone `@` is a gap. */
  lines: string[];
}

export function filesIn(patch: string): FilePatch[] {
  return patch
    .split(/^diff --git /m)
    .slice(1)
    .map((text) => {
      const [names = "", ...lines] = text.trimEnd().split("\n");
      const name = /^a\/(.*) b\/\1$/.exec(names)?.[1] ?? names;
      const firstHunk = lines.findIndex((line) => line.startsWith("@@"));
      // Without hunks, the header says what happened: a rename, a mode or a binary file.
      if (firstHunk < 0) {
        return {
          name,
          lines: lines.filter((it) => !it.startsWith("index ")).map((it) => ` ${it}`),
        };
      }
      const body = lines.slice(firstHunk + 1).filter((line) => !line.startsWith("\\"));
      return { name, lines: body.map((line) => (line.startsWith("@@") ? "@" : line)) };
    });
}
