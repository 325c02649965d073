/** Subagents and background tasks: each under its heading, and those that run above the prompt. */

import type { ComponentChildren } from "preact";
import type { Task } from "../shared/contract.ts";
import { visible } from "../shared/text.ts";
import { t } from "../shared/words.ts";
import { Button, Fold, Icon } from "./controls.tsx";
import { call } from "./host.ts";

const ICONS = { running: "loading", done: "pass", failed: "error", stopped: "stop-circle" };

/** `children` gives what the task has said and done, if anything. */
export function TaskEntry({ task, children }: { task: Task; children?: () => ComponentChildren }) {
  if (!children) {
    return (
      <div class="row task">
        <Heading task={task} />
      </div>
    );
  }
  return (
    <Fold class="task" summary={<Heading task={task} />} open={task.state === "running"}>
      {() => <div class="nested">{children()}</div>}
    </Fold>
  );
}

export function RunningTasks({ tasks }: { tasks: Task[] }) {
  return (
    <section class="tray tasks" aria-label={t("Running tasks")}>
      {tasks.map((task) => (
        <div key={task.id} class="row">
          <Heading task={task} />
          <Button look="link" onClick={() => call("stopTask", task.id)}>
            {t("Stop")}
          </Button>
        </div>
      ))}
    </section>
  );
}

function Heading({ task: { kind, state, title } }: { task: Task }) {
  const outcomes = { running: "", done: "", failed: t("Failed"), stopped: t("Stopped") };
  return (
    <>
      <Icon name={ICONS[state]} />
      <span class="title" title={visible(title)}>
        <strong>{kind === "subagent" ? t("Subagent") : t("Background")}</strong> {visible(title)}
      </span>
      {outcomes[state] && <span class="outcome">{outcomes[state]}</span>}
    </>
  );
}
