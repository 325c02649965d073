/** How a chat or a job stands, and how old its files are. */

import { ago, moment, t } from "../shared/words.ts";
import { Icon } from "../view/controls.tsx";
import type { SessionDetails } from "./bodies.ts";
import type { Row } from "./rows.ts";

export function Badge({ state }: { state: Row["state"] }) {
  const words = {
    asks: t("Waits for your answer"),
    running: t("Running"),
    queued: t("Queued"),
    done: t("Done"),
    failed: t("Failed"),
    cancelled: t("Stopped"),
  };
  return state === "idle" ? null : <span class={`badge ${state}`}>{words[state]}</span>;
}

export function FilesAge({ details: { syncedAt } }: { details: SessionDetails }) {
  return (
    <span title={syncedAt ? moment(syncedAt) : undefined}>
      <Icon name="history" />{" "}
      {syncedAt ? t("Files as synced {0}.", ago(syncedAt)) : t("No sync of files is on record.")}
    </span>
  );
}

/** What becomes of changes that no client has collected. */
export function fateOfChanges({ job }: SessionDetails): string {
  return job
    ? t("To take its changes, run in the project: {0}", `remote-llm jobs apply ${job.id}`)
    : t("Changes wait for the project's machine, which merges them at its next run.");
}
