/** Code and diffs. */

import { structuredPatch } from "diff";
import type { RootContent } from "hast";
import { common, createLowlight } from "lowlight";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { visible } from "../shared/text.ts";
import { CopyButton, SCROLLS } from "./controls.tsx";

/** Longer code would hold up a frame each time that more of it streams in. */
const MAX_HIGHLIGHTED = 20_000;
const DIFF_MILLISECONDS = 200;

const highlighter = createLowlight(common);

export function CodeBlock({ text, language }: { text: string; language: string }) {
  return (
    <figure class="code">
      <figcaption>
        <span>{language}</span>
        <CopyButton text={text} />
      </figcaption>
      <pre {...SCROLLS}>{highlighted(text, language)}</pre>
    </figure>
  );
}

export function highlighted(text: string, language: string): ComponentChildren {
  if (text.length > MAX_HIGHLIGHTED || !highlighter.registered(language)) return text;
  return highlighter.highlight(language, text).children.map(span);
}

export function Diff({ before, after }: { before: string; after: string }) {
  const lines = useMemo(() => changedLines(before, after), [before, after]);
  return <DiffLines lines={lines} />;
}

/** Each starts with its sign. A lone `@` stands for lines that are left out. */
export function DiffLines({ lines }: { lines: string[] }) {
  const kinds: Record<string, string> = { "+": "added", "-": "removed", "@": "gap" };
  return (
    <pre class="diff">
      {lines.map((line, place) => (
        <div key={place} class={kinds[line.charAt(0)]}>
          {line === "@" ? "⋯" : visible(line.replace(/\r$/, ""))}
        </div>
      ))}
    </pre>
  );
}

function span(node: RootContent): ComponentChildren {
  if (node.type !== "element") return node.type === "text" ? node.value : null;
  return (
    <span class={[node.properties.className].flat().join(" ")}>{node.children.map(span)}</span>
  );
}

function changedLines(before: string, after: string): string[] {
  const options = { context: 2, timeout: DIFF_MILLISECONDS };
  const hunks = structuredPatch("", "", before, after, "", "", options)?.hunks;
  const marked = (sign: string, text: string) => text.split("\n").map((line) => sign + line);
  if (!hunks) return [...marked("-", before), ...marked("+", after)];
  const lines = hunks.flatMap((hunk) => ["@", ...hunk.lines]).slice(1);
  return lines.filter((line) => !line.startsWith("\\"));
}
