/** What stays in sight above the prompt: the connection, the plan, tasks, the queue and questions. */

import type { PlanEntry } from "@agentclientprotocol/sdk";
import type { PersonalOffer } from "../shared/contract.ts";
import type { ChatState, Orphan, Rescue } from "../shared/messages.ts";
import { t, told } from "../shared/words.ts";
import { SkippedFiles } from "./changes.tsx";
import { Button, Fold, Guard, Icon } from "./controls.tsx";
import { compose, putFirst } from "./draft.ts";
import { call } from "./host.ts";
import { PersonalSetup, PortRow, SoFar } from "./offers.tsx";
import { Asked } from "./questions.tsx";
import { RunningTasks } from "./tasks.tsx";

const STEP_ICONS = { pending: "circle-large", in_progress: "record", completed: "pass-filled" };

interface Props {
  chat: ChatState;
  personal: PersonalOffer | null;
}

export function Dock({ chat, personal, isArmed }: Props & { isArmed: boolean }) {
  const [question] = chat.questions;
  return (
    <>
      <Trays chat={chat} personal={personal} />
      {question && (
        <Guard key={question.id}>
          <Asked question={question} isArmed={isArmed} />
        </Guard>
      )}
    </>
  );
}

function Trays({ chat, personal }: Props) {
  return (
    <div class="trays">
      {chat.connection === "offline" && (
        <p class="banner" role="status">
          <Icon name="debug-disconnect" />
          {t("The connection dropped. Reconnecting; nothing is lost.")}
        </p>
      )}
      {chat.connection === "closed" && (
        <p class="banner" role="status">
          <Icon name="debug-disconnect" />
          <span class="title">{t("This chat is closed.")}</span>
          <Button look="link" onClick={() => call("reconnect")}>
            {t("Reopen")}
          </Button>
        </p>
      )}
      {chat.skipped.length > 0 && <Skipped files={chat.skipped} />}
      {chat.plan.length > 0 && (
        <Guard>
          <Plan steps={chat.plan} />
        </Guard>
      )}
      {personal && <PersonalSetup {...personal} />}
      {chat.tasks.length > 0 && <RunningTasks tasks={chat.tasks} />}
      {chat.ports.map((port) => (
        <PortRow key={port.port} {...port} />
      ))}
      {chat.soFar.count > 0 && <SoFar {...chat.soFar} />}
      {chat.orphans.map((orphan) => (
        <Orphaned key={orphan.path} {...orphan} />
      ))}
      {chat.queue.length > 0 && <Queue chat={chat} />}
    </div>
  );
}

function Orphaned({ path, movedTo }: Orphan) {
  const button = (how: Rescue, label: string) => (
    <Button look="secondary" onClick={() => call("rescue", path, how)}>
      {label}
    </Button>
  );
  return (
    <section class="tray orphan" aria-label={t("Conflict")}>
      <p role="alert">
        <Icon name="warning" />{" "}
        {movedTo
          ? t("{0} was moved to {1}, and you have unsaved text in it.", path, movedTo)
          : t("{0} was deleted, and you have unsaved text in it.", path)}
      </p>
      <div class="buttons">
        {movedTo && button("move", t("Move my text there"))}
        {button("keep", t("Keep my file"))}
        {button("discard", t("Discard my text"))}
      </div>
    </section>
  );
}

function Skipped({ files }: { files: ChatState["skipped"] }) {
  const summary = (
    <>
      <Icon name="warning" />
      <span class="title">{t("Not uploaded: {0}", files.length)}</span>
    </>
  );
  return (
    <Fold class="tray" summary={summary}>
      {() => <SkippedFiles files={files} />}
    </Fold>
  );
}

function Plan({ steps }: { steps: PlanEntry[] }) {
  const done = steps.filter((step) => step.status === "completed").length;
  const summary = (
    <>
      <Icon name="checklist" />
      <span class="title">
        {t("Plan")} {done}/{steps.length}{" "}
        {steps.find((step) => step.status === "in_progress")?.content}
      </span>
    </>
  );
  return (
    <Fold class="tray plan" summary={summary}>
      {() => (
        <ul>
          {steps.map(({ content, status }, place) => (
            <li key={place} class={status}>
              <Icon name={STEP_ICONS[status]} /> {content}
            </li>
          ))}
        </ul>
      )}
    </Fold>
  );
}

function Queue({ chat: { queue, paused } }: { chat: ChatState }) {
  const edit = async (id: string) => {
    const typed = await call("unqueue", id);
    if (typed) putFirst(typed);
    compose("");
  };
  return (
    <section class="tray queue" aria-label={t("Queued")}>
      <header class="row">
        <Icon name={paused ? "debug-pause" : "watch"} />
        <span class="title">{paused ? t("Not sent") : t("Queued")}</span>
        {paused && (
          <Button look="link" onClick={() => call("resumeQueue")}>
            {t("Send now")}
          </Button>
        )}
      </header>
      <ul>
        {queue.map(({ id, text, options }) => (
          <li key={id}>
            <span class="title" title={text}>
              {text || t("Image")}
            </span>
            <span class="outcome">{options.map((value) => told(value, value)).join(" · ")}</span>
            <Button icon="edit" title={t("Edit")} onClick={() => edit(id)} />
            <Button icon="close" title={t("Remove")} onClick={() => call("unqueue", id)} />
          </li>
        ))}
      </ul>
    </section>
  );
}
