/** A tool call in the conversation. */

import type { ToolCallContent, ToolCallUpdate } from "@agentclientprotocol/sdk";
import { visible } from "../shared/text.ts";
import { type Item, isRunning, textOf } from "../shared/thread.ts";
import { t } from "../shared/words.ts";
import { Attachment } from "./attachment.tsx";
import { Diff } from "./code.tsx";
import { Button, Fold, Icon, SCROLLS } from "./controls.tsx";
import { call as act, host } from "./host.ts";
import { Markdown } from "./markdown.tsx";
import { Output } from "./output.tsx";

const ICONS: Record<string, string> = {
  read: "eye",
  edit: "edit",
  delete: "trash",
  move: "arrow-right",
  search: "search",
  execute: "terminal",
  think: "lightbulb",
  fetch: "globe",
  switch_mode: "checklist",
};

/** Each agent puts the name of our tool after a prefix of its own. */
const LOCAL_TOOL = /^[\w./: -]*run_on_user_machine$/;

export function Tool({ item: { call, output, key } }: { item: Item & { kind: "tool" } }) {
  const [location] = call.locations ?? [];
  const content = (call.content ?? []).filter((each) => !isBlank(each));
  const place = location && location.path + (location.line ? `:${location.line}` : "");
  const title = isLocalTool(call)
    ? t("Ask to run a command on your machine")
    : visible(call.title ?? "");
  const icon = isRunning(call) ? "loading" : call.status === "failed" ? "error" : iconOf(call);
  const heading = (
    <>
      <Icon name={icon} />
      <span class="title" title={title}>
        {title}
      </span>
      {place && host.offers("openFile") && (
        <Button icon="go-to-file" title={t("Open")} onClick={() => act("openFile", place)} />
      )}
    </>
  );
  const body = () => {
    if (output) return <Output text={output} whole={key} />;
    return call.kind === "switch_mode" ? (
      <Markdown text={textOf(call)} />
    ) : (
      contentsOf(content, false)
    );
  };
  const name = `tool ${call.kind ?? "other"} ${call.status}`;
  if (content.length === 0 && !output) return <div class={`row ${name}`}>{heading}</div>;
  return (
    <Fold class={name} summary={heading} open={call.kind === "execute" || call.status === "failed"}>
      {() => (
        <div class="panel" {...SCROLLS}>
          {body()}
        </div>
      )}
    </Fold>
  );
}

function isBlank(content: ToolCallContent): boolean {
  return (
    content.type === "content" && content.content.type === "text" && !content.content.text.trim()
  );
}

function isLocalTool({ kind, title }: ToolCallUpdate): boolean {
  return (kind ?? "other") === "other" && LOCAL_TOOL.test(title ?? "");
}

export function iconOf(call: ToolCallUpdate): string {
  return isLocalTool(call) ? "device-desktop" : (ICONS[call.kind ?? ""] ?? "tools");
}

export function commandOf({ kind, rawInput, title }: ToolCallUpdate): string | undefined {
  if (kind !== "execute") return undefined;
  const { command } = (rawInput ?? {}) as { command?: unknown };
  if (Array.isArray(command)) return command.map((word) => JSON.stringify(word)).join(" ");
  return typeof command === "string" ? command : (title ?? undefined);
}

/** The title names the file of a single diff. */
export function contentsOf(contents: ToolCallContent[], exactly: boolean) {
  const hasSeveral = contents.filter((content) => content.type === "diff").length > 1;
  return contents.map((content) => (
    <>
      {hasSeveral && content.type === "diff" && <p class="diff-path">{visible(content.path)}</p>}
      {contentOf(content, exactly)}
    </>
  ));
}

/** What the user is to approve is shown exactly, with no terminal's rewriting. */
function contentOf(content: ToolCallContent, exactly: boolean) {
  if (content.type === "diff")
    return <Diff before={content.oldText ?? ""} after={content.newText} />;
  if (content.type !== "content") return null;
  if (content.content.type !== "text") return <Attachment block={content.content} />;
  const { text } = content.content;
  // Some agents put a command's output in a Markdown fence.
  const unfenced = /^(`{3,})\w*\n(.*)\n\1\s*$/s.exec(text)?.[2] ?? text;
  return exactly ? <pre class="command">{visible(unfenced)}</pre> : <Output text={unfenced} />;
}
