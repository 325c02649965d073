/** How files are named in a prompt and in an agent's text. */

/** A name with a folder, and perhaps a line. */
export const PATH_IN_TEXT = /(?<![\w@./-])(\/?(?:[\w@.-]+\/)+[\w@.-]*\w(?::\d+){0,2})/;

export interface Place {
  path: string;
  line?: number;
}

/** Splits off a line in the forms `a.ts:3`, `a.ts:3:7`, `a.ts:3-9` and `a.ts#L3-L9`. */
export function parsePlace(text: string): Place {
  const match = /(?::|#L)(\d+)(?:[-:]L?\d+)?$/.exec(text);
  return match ? { path: text.slice(0, match.index), line: Number(match[1]) } : { path: text };
}

export function mention(path: string): string {
  return /\s/.test(path) ? `@"${path}"` : `@${path}`;
}

/** What follows each `@`, which may or may not be a file. */
export function mentionsIn(text: string): string[] {
  const matches = [...text.matchAll(/(?<=^|[\s(])@(?:"([^"\n]+)"|(\S+))/g)];
  const names = matches.map(([, quoted, bare]) => quoted ?? bare?.replace(/[.,;:!?)]+$/, "") ?? "");
  return [...new Set(names)].filter(Boolean);
}
