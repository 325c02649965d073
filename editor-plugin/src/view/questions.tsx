/** The cards that wait for the user's word. */

import type { PermissionOption } from "@agentclientprotocol/sdk";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Question } from "../shared/messages.ts";
import { visible } from "../shared/text.ts";
import { textOf } from "../shared/thread.ts";
import { t, told } from "../shared/words.ts";
import { highlighted } from "./code.tsx";
import { Button, Icon, SCROLLS } from "./controls.tsx";
import { Form } from "./form.tsx";
import { call as act, host } from "./host.ts";
import { Markdown } from "./markdown.tsx";
import { commandOf, contentsOf, iconOf } from "./tool.tsx";

const REVISE = "revise";

interface Props<Kind extends Question["kind"]> {
  question: Question<Kind>;
  /** Whether it has been shown for long enough to be answered. */
  isArmed: boolean;
}

export function Asked({ question, isArmed }: Props<Question["kind"]>) {
  switch (question.kind) {
    case "permission":
      return <Permission question={question} isArmed={isArmed} />;
    case "plan":
      return <Plan question={question} isArmed={isArmed} />;
    case "form":
      return <Form question={question} isArmed={isArmed} />;
    case "local":
      return <Local question={question} isArmed={isArmed} />;
  }
}

/** The answer that a key may give. It grants nothing for good, and nothing on this machine. */
export function usualAnswer(question: Question): string | undefined {
  if (question.kind === "form" || question.kind === "local") return undefined;
  return question.options.find((option) => option.kind === "allow_once")?.optionId;
}

function Permission({ question, isArmed }: Props<"permission">) {
  const { call } = question;
  const command = commandOf(call);
  const content = call.content ?? [];
  const input = !command && content.length === 0 && call.rawInput;
  const headings: Record<string, string> = {
    execute: t("Run this command?"),
    edit: t("Make this edit?"),
  };
  return (
    <section class="permission" aria-label={t("Permission")}>
      <Heading icon={iconOf(call)}>{headings[call.kind ?? ""] ?? t("Allow this?")}</Heading>
      <div class="subject" {...SCROLLS}>
        {call.title !== command && <p>{visible(call.title ?? "")}</p>}
        {command && <pre class="panel command">{highlighted(visible(command), "bash")}</pre>}
        {input && <pre class="panel command">{visible(JSON.stringify(input, null, 2))}</pre>}
        {content.length > 0 && <div class="panel">{contentsOf(content, true)}</div>}
      </div>
      <Choices question={question} isArmed={isArmed} />
    </section>
  );
}

function Plan({ question, isArmed }: Props<"plan">) {
  const plan = textOf(question.call);
  const [revision, setRevision] = useState<string | null>(null);
  const revise = () => revision?.trim() && act("answer", question.id, { option: REVISE, revision });
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.isComposing || event.shiftKey) return;
    if (event.key === "Enter") void revise();
    else if (event.key === "Escape") setRevision(null);
    else return;
    event.preventDefault();
  };
  const choose = ({ optionId }: PermissionOption) =>
    optionId === REVISE ? setRevision("") : act("answer", question.id, { option: optionId });
  return (
    <section class="permission proposal" aria-label={t("Plan")}>
      <Heading icon="checklist">
        {t("Carry out this plan?")}
        {host.offers("openText") && (
          <Button
            icon="go-to-file"
            title={t("Open in an editor")}
            onClick={() => act("openText", "plan.md", plan)}
          />
        )}
      </Heading>
      <div class="subject panel" {...SCROLLS}>
        <Markdown text={plan} />
      </div>
      {revision === null ? (
        <Choices question={question} isArmed={isArmed} choose={choose} />
      ) : (
        <div class="buttons">
          <textarea
            ref={focus}
            aria-label={t("What should change in the plan?")}
            placeholder={t("What should change in the plan?")}
            onInput={({ currentTarget }) => setRevision(currentTarget.value)}
            onKeyDown={onKeyDown}
          />
          <Button look="primary" disabled={!revision.trim()} onClick={revise}>
            {t("Send back")}
          </Button>
          <Button look="secondary" onClick={() => setRevision(null)}>
            {t("Cancel")}
          </Button>
        </div>
      )}
    </section>
  );
}

/** Nothing here is shortened or formatted, and the buttons come only after all of it. */
function Local({ question, isArmed }: Props<"local">) {
  const { request } = question;
  const isCommand = request.kind === "commandAsked";
  const facts = isCommand
    ? [
        t("With {0} in {1}, outside the sandbox.", request.shell, request.directory),
        request.waitingChanges > 0 &&
          t("Changes that wait, and are not on disk: {0}.", request.waitingChanges),
        `${request.size}.`,
      ]
    : [
        t("{0}, from {1}. It has your credentials.", request.name, request.source),
        request.directory && t("It starts in {0}.", request.directory),
        request.variables.length > 0 && t("It is given {0}.", request.variables.join(", ")),
      ];
  return (
    <section class="permission local" aria-label={t("Permission")}>
      <Heading icon="device-desktop">
        {isCommand ? t("Run this on your machine?") : t("Let the agent use your MCP server?")}
      </Heading>
      <pre class="panel command">{isCommand ? request.command : request.target}</pre>
      <p class="muted">{facts.filter(Boolean).join(" ")}</p>
      <Choices question={question} isArmed={isArmed} />
    </section>
  );
}

function Heading({ icon, children }: { icon: string; children: ComponentChildren }) {
  return (
    <header>
      <Icon name={icon} />
      <span role="alert">{children}</span>
    </header>
  );
}

interface ChoicesProps extends Props<"permission" | "plan" | "local"> {
  choose?(option: PermissionOption): unknown;
}

function Choices({ question, isArmed, choose }: ChoicesProps) {
  const usual = usualAnswer(question);
  const answer = ({ optionId }: PermissionOption) =>
    act("answer", question.id, { option: optionId });
  return (
    <div class="buttons">
      {question.options.map((option) => (
        <Button
          key={option.optionId}
          look={option.optionId === usual ? "primary" : "secondary"}
          disabled={!isArmed}
          onClick={() => (choose ?? answer)(option)}
        >
          {told(option.name, visible(option.name))}
          {option.optionId === usual && (
            <span class="key" aria-hidden="true">
              Ctrl+Enter
            </span>
          )}
        </Button>
      ))}
    </div>
  );
}

function focus(field: HTMLElement | null): void {
  field?.focus();
}
