/** A new chat or a job, on a project's files as they were last synced. */

import { useState } from "preact/hooks";
import type { ModelInfo } from "../shared/contract.ts";
import { t } from "../shared/words.ts";
import { Button } from "../view/controls.tsx";
import type { JobInfo, SessionDetails, SessionInfo } from "./bodies.ts";
import { Form } from "./form.tsx";
import { get, getAll, request } from "./http.ts";
import { NoChats } from "./list-screen.tsx";
import { useLoaded } from "./loading.ts";
import { go, randomId } from "./routes.ts";
import { startingPoints } from "./rows.ts";
import { Screen, Sheet } from "./screen.tsx";
import { FilesAge } from "./standing.tsx";

export function StartScreen() {
  const choices = useLoaded(readChoices);
  return (
    <Screen title={t("New chat or job")} back={{ screen: "list" }}>
      <Sheet of={choices}>{(choices) => <Start {...choices} />}</Sheet>
    </Screen>
  );
}

function Start({ sessions, models }: { sessions: SessionInfo[]; models: ModelInfo[] }) {
  const [session, setSession] = useState(sessions[0]?.id);
  // With its own id, a job whose answer was lost is not started twice.
  const [id] = useState(randomId);
  if (!session) return <NoChats />;
  const startJob = async (field: (name: string) => string) => {
    const [prompt, model, check] = [
      field("prompt"),
      field("model") || null,
      field("check") || null,
    ];
    const body = { id, from: session, prompt, model, check, write: field("write") === "on" };
    const job = await request<JobInfo>("POST", "v1/jobs", body);
    go({ screen: "chat", session: job.id, chat: job.chat });
  };
  return (
    <>
      <div class="fields">
        <label>
          {t("Project")}
          <select value={session} onChange={({ currentTarget }) => setSession(currentTarget.value)}>
            {sessions.map(({ id, label }) => (
              <option key={id} value={id}>
                {label}
              </option>
            ))}
          </select>
        </label>
        <Age key={session} session={session} />
        <Button
          look="primary"
          icon="comment"
          onClick={() => go({ screen: "new", session, chat: id })}
        >
          {t("Start a chat")}
        </Button>
      </div>
      <h2>{t("Job")}</h2>
      <p class="muted">{t("A job works in a copy of its own, and asks nothing.")}</p>
      <Form action={t("Start a job")} submit={startJob}>
        <label>
          {t("Prompt")}
          <textarea name="prompt" rows={3} required />
        </label>
        <label>
          {t("Model")}
          <select name="model">
            {models.map(({ model, default: isUsual }) => (
              <option key={model} value={model} selected={isUsual}>
                {model}
              </option>
            ))}
          </select>
        </label>
        <label>
          {t("A command that checks the result, if you like")}
          <input name="check" autocapitalize="none" spellcheck={false} />
        </label>
        <label class="switch">
          <input type="checkbox" name="write" defaultChecked />
          {t("It may change files")}
        </label>
      </Form>
    </>
  );
}

function Age({ session }: { session: string }) {
  const { value } = useLoaded(() => get<SessionDetails>(`v1/sessions/${session}/details`));
  return <p class="muted">{value ? <FilesAge details={value} /> : "…"}</p>;
}

async function readChoices() {
  const [sessions, jobs, models] = await Promise.all([
    getAll<SessionInfo>("v1/sessions"),
    getAll<JobInfo>("v1/jobs"),
    getAll<ModelInfo>("v1/models"),
  ]);
  return { sessions: startingPoints(sessions, jobs), models: models.filter((it) => !it.problem) };
}
