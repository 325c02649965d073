/** Completion of `@file` and `/command` in the prompt. */

import type { AvailableCommand } from "@agentclientprotocol/sdk";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { mention } from "../shared/mentions.ts";
import type { ViewCommand } from "../shared/messages.ts";
import { type Phrase, t } from "../shared/words.ts";
import { Icon, PathLabel } from "./controls.tsx";
import { setDraft } from "./draft.ts";
import { call, host, useAnswer } from "./host.ts";

const OUR_COMMANDS = new Map<string, { command: ViewCommand; about: Phrase }>([
  ["/new", { command: "newChat", about: "Start a new chat" }],
  ["/chats", { command: "history", about: "Go to another chat" }],
  ["/diff", { command: "showChanges", about: "Show the last turn's changes" }],
  [
    "/apply",
    { command: "applyChanges", about: "Apply the changes so far, or those that are held" },
  ],
  ["/undo", { command: "undoTurn", about: "Revert the last turn" }],
  ["/rewind", { command: "rewind", about: "Go back to before an earlier prompt" }],
  ["/fork", { command: "fork", about: "Go on in a copy of this chat" }],
  ["/retry", { command: "retry", about: "Try an earlier prompt again with another model" }],
  ["/shell", { command: "shell", about: "Open a terminal in the sandbox" }],
  ["/usage", { command: "showModel", about: "Show your model and tokens" }],
]);

/** Our command that the whole text is. Only `/retry` takes a word after its name. */
export function ourCommand(text: string): { command: ViewCommand; typed?: string } | undefined {
  const [, typed] = /^\/retry\s+(\S+)$/.exec(text.trim()) ?? [];
  return typed ? { command: "retry", typed } : OUR_COMMANDS.get(text.trim());
}

interface Suggestion {
  text: string;
  label: ComponentChildren;
}

export function useSuggestions(text: string, caret: number, commands: AvailableCommand[]) {
  const typed = /(?<=^|\s)@\S*$|^\/\S*$/.exec(text.slice(0, caret))?.[0] ?? "";
  const [choice, setChoice] = useState({ typed, place: 0, dismissed: false });
  const { place, dismissed } = choice.typed === typed ? choice : { place: 0, dismissed: false };
  const files = useAnswer(typed, async () => {
    const paths = typed.startsWith("@") ? await call("findFiles", typed.slice(1)) : [];
    return { typed, paths: paths ?? [] };
  });

  let all: Suggestion[] = [];
  if (typed.startsWith("/")) all = commandSuggestions(typed, commands);
  else if (typed) all = (files?.paths ?? []).map(fileSuggestion);
  if (dismissed) all = [];

  const take = ({ text: word }: Suggestion) => {
    const ours = OUR_COMMANDS.get(word);
    const before = text.slice(0, caret - typed.length) + (ours ? "" : `${word} `);
    setDraft(before + text.slice(caret), before.length);
    if (ours) void call("run", ours.command);
  };

  /** Says whether the key was for the list. */
  const onKey = (key: string): boolean => {
    const current = all[place];
    if (!current) return false;
    const step = { ArrowDown: 1, ArrowUp: all.length - 1 }[key];
    // The list may still be that of the letter before.
    const isFresh = typed.startsWith("/") || files?.typed === typed;
    if (step !== undefined) setChoice({ typed, place: (place + step) % all.length, dismissed });
    else if (key === "Escape") setChoice({ typed, place, dismissed: true });
    else if (key !== "Enter" && key !== "Tab") return false;
    else if (isFresh) take(current);
    return true;
  };

  const list = all.length > 0 && (
    <div class="suggestions" id="suggestions" role="listbox" aria-label={t("Suggestions")}>
      {all.map((suggestion, index) => (
        <div
          key={suggestion.text}
          id={`suggestion-${index}`}
          role="option"
          tabIndex={-1}
          aria-selected={index === place}
          ref={index === place ? reveal : null}
          onMouseDown={(event) => {
            event.preventDefault();
            take(suggestion);
          }}
        >
          {suggestion.label}
        </div>
      ))}
    </div>
  );
  return { list, onKey, activeId: list ? `suggestion-${place}` : undefined };
}

function reveal(element: HTMLElement | null): void {
  element?.scrollIntoView({ block: "nearest" });
}

function fileSuggestion(path: string): Suggestion {
  const label = (
    <>
      <Icon name="file" />
      <PathLabel path={path} />
    </>
  );
  return { text: mention(path), label };
}

function commandSuggestions(typed: string, agents: AvailableCommand[]): Suggestion[] {
  const offered = [...OUR_COMMANDS].filter(([, { command }]) => host.commands.includes(command));
  const ours = offered.map(([text, { about }]) => ({ text, about: t(about) }));
  const theirs = agents.map(({ name, description }) => ({ text: `/${name}`, about: description }));
  return [...ours, ...theirs.filter(({ text }) => !OUR_COMMANDS.has(text))]
    .filter(({ text }) => text.startsWith(typed))
    .map(({ text, about }) => ({
      text,
      label: (
        <span class="path">
          {text} <span class="muted">{about}</span>
        </span>
      ),
    }));
}
