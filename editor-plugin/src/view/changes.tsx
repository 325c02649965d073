/** The card after a turn: its files and commits, and what can be done about each. */

import { useState } from "preact/hooks";
import {
  CHOICES,
  type Choice,
  canRevert,
  choicesForFile,
  isOnDisk,
  isPlainlyHeld,
  isWaiting,
  outcome,
} from "../shared/choices.ts";
import type { ChangeSummary, FileReport, Report, Skipped } from "../shared/contract.ts";
import { visible } from "../shared/text.ts";
import { t, told } from "../shared/words.ts";
import { Commits } from "./commits.tsx";
import { Button, Icon, PathLabel } from "./controls.tsx";
import { call, useAnswer } from "./host.ts";

const FIRST_FILES = 8;
const MORE_FILES = 200;
export const FILE_ICONS = {
  added: "diff-added",
  modified: "diff-modified",
  deleted: "diff-removed",
  unchanged: "file",
};

interface Props {
  report: Report;
  isOwn: boolean;
  kept?: string[];
}

export function Changes({ report, isOwn, kept = [] }: Props) {
  const { number, commits, git } = report;
  const [shown, setShown] = useState(FIRST_FILES);
  const files = report.files.toSorted((one, other) => +needsUser(other) - +needsUser(one));
  const sum = (side: "added" | "removed") => files.reduce((sum, file) => sum + file[side], 0);
  const all = (label: string, choice: Choice, chosen: FileReport[]) => {
    const paths = chosen.map((file) => file.path);
    const onClick = async () => {
      await call("choose", { number, paths }, choice);
      if (choice !== "keep" && git?.reason?.kind === "review") {
        await call("choose", { number, commits: true }, choice);
      }
    };
    return paths.length > 0 && <Button onClick={onClick}>{label}</Button>;
  };
  const unseen = files.filter(
    (file) => isOnDisk(file) && !needsUser(file) && !kept.includes(file.path),
  );
  const tied = files.filter((file) => isWaiting(file) && file.reason?.kind === "withCommits");
  const held = files.filter(isPlainlyHeld);
  return (
    <section class="changes" aria-label={t("Changes")}>
      <header>
        <strong>{heading(files.length, commits.length)}</strong>
        <span class="muted">{t("Turn {0}", number)}</span>
        {files.length > 0 && <Counts added={sum("added")} removed={sum("removed")} />}
        <span class="actions">
          {all(t("Apply all"), "apply", held)}
          {all(t("Discard all"), "discard", held)}
          {all(t("Keep all"), "keep", unseen)}
          {canRevert(report) && (
            <Button onClick={() => call("choose", { number }, "revert")}>{t("Revert all")}</Button>
          )}
        </span>
        {!isOwn && <Origin report={report} />}
      </header>
      <ul>
        {files.slice(0, shown).map((file) => (
          <File key={file.path} number={number} file={file} kept={kept.includes(file.path)} />
        ))}
      </ul>
      {files.length > shown && (
        <Button icon="ellipsis" onClick={() => setShown(shown + MORE_FILES)}>
          {t("and {0} more", files.length - shown)}
        </Button>
      )}
      {git && (
        <Commits
          number={number}
          commits={commits}
          git={git}
          paths={tied.map((file) => file.path)}
        />
      )}
    </section>
  );
}

/** Changes that are on the server. They can be read, and only the project's machine decides on them. */
export function Offered({ turn, changes }: { turn: string; changes: ChangeSummary }) {
  const paths = changes.paths.slice(0, FIRST_FILES);
  return (
    <div class="changes">
      <header>
        <strong>{heading(changes.files, 0)}</strong>
        {changes.git && changes.files > 0 && <span class="muted">{t("Git changes")}</span>}
        <span class="actions">
          <Button icon="diff" onClick={() => call("openTurnDiff", turn)}>
            {t("Read the diff")}
          </Button>
        </span>
      </header>
      <ul class="skipped">
        {paths.map((path) => (
          <li key={path}>
            <PathLabel path={visible(path)} />
          </li>
        ))}
        {changes.files > paths.length && <li>{t("and {0} more", changes.files - paths.length)}</li>}
      </ul>
    </div>
  );
}

export function heading(files: number, commits: number): string {
  const parts = [
    files > 0 && (files === 1 ? t("1 file changed") : t("{0} files changed", files)),
    commits > 0 && (commits === 1 ? t("1 commit") : t("{0} commits", commits)),
  ];
  return parts.filter(Boolean).join(" · ") || t("Git changes");
}

function Origin({ report: { turn, chat } }: { report: Report }) {
  const chats = useAnswer(chat, () => (chat ? call("pastChats") : undefined));
  const title = chats?.find(({ id }) => id === chat)?.title;
  const other = title ? t("From the chat “{0}”", title) : t("From another chat");
  return <span class="origin title muted">{turn ? other : t("Written between turns")}</span>;
}

/** Files that did not travel, in one direction or the other. */
export function SkippedFiles({ files, canFetch }: { files: Skipped[]; canFetch?: boolean }) {
  const kindOf = ({ reason }: Skipped) =>
    typeof reason === "string" ? reason : String(Object.keys(reason));
  return (
    <ul class="skipped">
      {files.slice(0, MORE_FILES).map((file) => (
        <li key={file.path} title={`${file.path}: ${file.reasonText}`}>
          <span class="path">{file.path}</span>
          <span class="muted">{told(kindOf(file), file.reasonText)}</span>
          {canFetch && !file.path.endsWith("/") && (
            <Button look="link" onClick={() => call("fetchFile", file.path)}>
              {t("Fetch")}
            </Button>
          )}
        </li>
      ))}
      {files.length > MORE_FILES && <li>{t("and {0} more", files.length - MORE_FILES)}</li>}
    </ul>
  );
}

function File({ number, file, kept }: { number: number; file: FileReport; kept: boolean }) {
  const { path, status, reason, reasonText } = file;
  const waits = needsUser(file);
  const why = reason ? told(reason.kind, reasonText ?? "") : t("Some of its hunks wait");
  const buttons = choicesForFile(file, kept).map((choice) => {
    const label = t(CHOICES[choice].label);
    const onClick = () => call("choose", { number, paths: [path] }, choice);
    return waits ? (
      <Button key={choice} look="secondary" onClick={onClick}>
        {label}
      </Button>
    ) : (
      <Button key={choice} icon={CHOICES[choice].icon} title={label} onClick={onClick} />
    );
  });
  return (
    <li class={`${file.kind} ${waits ? "waiting" : status}`}>
      <div class="file">
        <Button
          icon={FILE_ICONS[file.kind]}
          title={path}
          onClick={() => call("openDiff", number, path)}
        >
          <PathLabel path={path} />
        </Button>
        <span class="outcome">{outcome(status, file, kept)}</span>
        <Counts added={file.added} removed={file.removed} />
        {!waits && buttons}
      </div>
      {waits && (
        <div class="decision">
          <p title={reasonText ?? ""}>
            <Icon name="warning" /> {file.hasMarkers ? t("It has conflict markers") : why}
          </p>
          <div class="buttons">
            {file.hasMarkers && (
              <Button look="secondary" onClick={() => call("openChanged", path)}>
                {t("Open")}
              </Button>
            )}
            {buttons}
          </div>
        </div>
      )}
    </li>
  );
}

function needsUser(file: FileReport): boolean {
  return isWaiting(file) || Boolean(file.hasMarkers);
}

export function Counts({ added, removed }: { added: number; removed: number }) {
  if (added + removed === 0) return null;
  return (
    <span class="counts">
      <span class="plus">+{added}</span> <span class="minus">−{removed}</span>
    </span>
  );
}
