/** A tool call in the conversation, and the card that asks for leave to run one. */

import type { ToolCallContent, ToolCallUpdate } from "@agentclientprotocol/sdk";
import type { Question } from "../shared/messages.ts";
import { visible } from "../shared/text.ts";
import { isRunning } from "../shared/transcript.ts";
import { t, told } from "../shared/words.ts";
import { Attachment } from "./attachment.tsx";
import { Diff, highlighted, Output } from "./code.tsx";
import { Button, Fold, Icon } from "./controls.tsx";
import { call as act } from "./host.ts";

const ICONS: Record<string, string> = {
  read: "eye",
  edit: "edit",
  delete: "trash",
  move: "arrow-right",
  search: "search",
  execute: "terminal",
  think: "lightbulb",
  fetch: "globe",
};

export function Tool({ call, output }: { call: ToolCallUpdate; output: string }) {
  const [location] = call.locations ?? [];
  const content = (call.content ?? []).filter((each) => !isBlank(each));
  const place = location && location.path + (location.line ? `:${location.line}` : "");
  const title = visible(call.title ?? "");
  const icon = isRunning(call) ? "loading" : call.status === "failed" ? "error" : iconOf(call);
  const heading = (
    <>
      <Icon name={icon} />
      <span class="title" title={title}>
        {title}
      </span>
      {place && (
        <Button icon="go-to-file" title={t("Open")} onClick={() => act("openFile", place)} />
      )}
    </>
  );
  const name = `tool ${call.kind ?? "other"} ${call.status}`;
  if (content.length === 0 && !output) return <div class={`row ${name}`}>{heading}</div>;
  return (
    <Fold class={name} summary={heading} open={call.kind === "execute" || call.status === "failed"}>
      {() => (
        <div class="panel">{output ? <Output text={output} /> : contentsOf(content, false)}</div>
      )}
    </Fold>
  );
}

export function Permission({ question, isArmed }: { question: Question; isArmed: boolean }) {
  const { id, call, options } = question;
  const command = commandOf(call);
  const content = call.content ?? [];
  const input = !command && content.length === 0 && call.rawInput;
  const usual = usualAnswer(question);
  const headings: Record<string, string> = {
    execute: t("Run this command?"),
    edit: t("Make this edit?"),
  };
  return (
    <section class="permission" aria-label={t("Permission")}>
      <header>
        <Icon name={iconOf(call)} />
        <span role="alert">{headings[call.kind ?? ""] ?? t("Allow this?")}</span>
      </header>
      <div class="subject">
        {call.title !== command && <p>{visible(call.title ?? "")}</p>}
        {command && <pre class="panel command">{highlighted(visible(command), "bash")}</pre>}
        {input && <pre class="panel command">{visible(JSON.stringify(input, null, 2))}</pre>}
        {content.length > 0 && <div class="panel">{contentsOf(content, true)}</div>}
      </div>
      <div class="buttons">
        {options.map(({ optionId, name }) => (
          <Button
            key={optionId}
            look={optionId === usual ? "primary" : "secondary"}
            disabled={!isArmed}
            onClick={() => act("answer", id, optionId)}
          >
            {told(name, name)}
            {optionId === usual && (
              <span class="key" aria-hidden="true">
                Ctrl+Enter
              </span>
            )}
          </Button>
        ))}
      </div>
    </section>
  );
}

/** The answer that a key may give. It never grants anything for good. */
export function usualAnswer({ options }: Question): string | undefined {
  return options.find((option) => option.kind === "allow_once")?.optionId;
}

function isBlank(content: ToolCallContent): boolean {
  return (
    content.type === "content" && content.content.type === "text" && !content.content.text.trim()
  );
}

function iconOf({ kind }: ToolCallUpdate): string {
  return ICONS[kind ?? ""] ?? "tools";
}

function commandOf({ kind, rawInput, title }: ToolCallUpdate): string | undefined {
  if (kind !== "execute") return undefined;
  const { command } = (rawInput ?? {}) as { command?: unknown };
  if (Array.isArray(command)) return command.map((word) => JSON.stringify(word)).join(" ");
  return typeof command === "string" ? command : (title ?? undefined);
}

/** The title names the file of a single diff. */
function contentsOf(contents: ToolCallContent[], exactly: boolean) {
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
