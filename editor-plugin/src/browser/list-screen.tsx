import { useState } from "preact/hooks";
import { visible } from "../shared/text.ts";
import { ago, t } from "../shared/words.ts";
import { Button, Logo } from "../view/controls.tsx";
import type { ChatInfo, JobInfo, SessionInfo } from "./bodies.ts";
import { getAll } from "./http.ts";
import { useLoaded } from "./loading.ts";
import { addressOf } from "./routes.ts";
import { type Row, rowsOf } from "./rows.ts";
import { IconLink, Screen, Sheet } from "./screen.tsx";
import { Badge } from "./standing.tsx";

const PAGE_ROWS = 100;

export function ListScreen() {
  const [shown, setShown] = useState(PAGE_ROWS);
  const rows = useLoaded(readRows, true);
  const links = (
    <>
      <IconLink to={{ screen: "start" }} icon="add" title={t("New chat or job")} />
      <IconLink to={{ screen: "account" }} icon="account" title={t("Account")} />
    </>
  );
  return (
    <Screen title={t("Chats and jobs")} links={links}>
      <Sheet of={rows}>
        {(rows) => (
          <>
            {rows.length === 0 && <NoChats />}
            <ul class="rows">
              {rows.slice(0, shown).map((row) => (
                <Entry key={`${row.session}/${row.chat}`} {...row} />
              ))}
            </ul>
            {rows.length > shown && (
              <Button look="secondary" onClick={() => setShown(shown + PAGE_ROWS)}>
                {t("and {0} more", rows.length - shown)}
              </Button>
            )}
          </>
        )}
      </Sheet>
    </Screen>
  );
}

export function NoChats() {
  return (
    <div class="welcome">
      <Logo />
      <p>{t("Start a chat in a project's terminal or editor first. It then shows here.")}</p>
    </div>
  );
}

function Entry({ session, chat, title, project, model, at, state }: Row) {
  return (
    <li>
      <a href={addressOf({ screen: "chat", session, chat })}>
        <strong class="title">{visible(title) || t("Untitled chat")}</strong>
        <Badge state={state} />
        <span class="title muted">{[project, model, ago(at)].filter(Boolean).join(" · ")}</span>
      </a>
    </li>
  );
}

async function readRows(): Promise<Row[]> {
  const lists = await Promise.all([
    getAll<ChatInfo>("v1/chats"),
    getAll<JobInfo>("v1/jobs"),
    getAll<SessionInfo>("v1/sessions"),
  ]);
  return rowsOf(...lists);
}
