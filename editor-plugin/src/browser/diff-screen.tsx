/** A turn's changes and commits. */

import type { ComponentChildren } from "preact";
import { visible } from "../shared/text.ts";
import { t } from "../shared/words.ts";
import { FILE_ICONS, heading } from "../view/changes.tsx";
import { Diff, DiffLines } from "../view/code.tsx";
import { Fold, Icon } from "../view/controls.tsx";
import type { FileVersions, SessionDetails, TurnDiff, Version } from "./bodies.ts";
import { get } from "./http.ts";
import { useLoaded } from "./loading.ts";
import { filesIn } from "./patch.ts";
import type { Route } from "./routes.ts";
import { Screen, Sheet } from "./screen.tsx";
import { fateOfChanges } from "./standing.tsx";

/** The others are compared only when they are unfolded. */
const OPEN_FILES = 10;

interface Props {
  route: Route & { screen: "diff" };
  details: SessionDetails | null;
}

export function DiffScreen({ route: { session, chat, turn }, details }: Props) {
  const path = `v1/sessions/${session}/chats/${chat}/turns/${turn}/diff`;
  const diff = useLoaded(() => get<TurnDiff>(path));
  const title = diff.value
    ? heading(diff.value.files.length + diff.value.leftOut, diff.value.commits.length)
    : t("Changes");
  return (
    <Screen title={title} back={{ screen: "chat", session, chat }}>
      <Sheet of={diff}>
        {({ waits, files, leftOut, commits, commitsNote }) => (
          <>
            <p class="muted">
              {waits
                ? details && fateOfChanges(details)
                : t("The project's machine has collected these.")}
            </p>
            {files.map((file, place) => (
              <FileBox
                key={file.path}
                name={file.path}
                icon={iconOf(file)}
                open={place < OPEN_FILES}
              >
                {() => <Comparison {...file} />}
              </FileBox>
            ))}
            {leftOut > 0 && <p>{t("and {0} more", leftOut)}</p>}
            {(commits.length > 0 || commitsNote) && <h2>{t("Commits")}</h2>}
            {commitsNote && <p class="notice">{commitsNote}</p>}
            {commits.map((commit) => (
              <Commit key={commit.id} {...commit} />
            ))}
          </>
        )}
      </Sheet>
    </Screen>
  );
}

function Commit({ id, author, message, patch }: TurnDiff["commits"][number]) {
  return (
    <article class="commit">
      <p class="message">{visible(message)}</p>
      <p class="muted">
        <Icon name="git-commit" /> {id.slice(0, 8)} · {visible(author)}
      </p>
      {filesIn(patch).map(({ name, lines }) => (
        <FileBox key={name} name={name} icon="file" open={false}>
          {() => <DiffLines lines={lines} />}
        </FileBox>
      ))}
    </article>
  );
}

interface FileBoxProps {
  name: string;
  icon: string;
  open: boolean;
  children(): ComponentChildren;
}

function FileBox({ name, icon, open, children }: FileBoxProps) {
  const summary = (
    <>
      <Icon name={icon} />
      <span class="name">{visible(name)}</span>
    </>
  );
  return (
    <Fold class="panel file-box" summary={summary} open={open}>
      {children}
    </Fold>
  );
}

function Comparison({ before, after }: FileVersions) {
  const [old, now] = [textOf(before), textOf(after)];
  const runs = (version: Version | null) => version?.kind === "text" && version.executable;
  const remarks = new Set([remarkOn(before), remarkOn(after)]);
  if (after && runs(before) !== runs(after)) {
    remarks.add(runs(after) ? t("It is now executable.") : t("It is no longer executable."));
  }
  const remark = [...remarks].filter(Boolean).join(" ");
  return (
    <>
      {remark && <p class="diff-path">{remark}</p>}
      {old !== null && now !== null && old !== now && <Diff before={old} after={now} />}
    </>
  );
}

/** `null` for content that cannot be shown. */
function textOf(version: Version | null): string | null {
  if (!version || version.kind === "directory") return "";
  if (version.kind === "link") return `→ ${version.target}\n`;
  return version.kind === "text" ? version.text : null;
}

function remarkOn(version: Version | null): string | undefined {
  const remarks: Partial<Record<Version["kind"], string>> = {
    link: t("A symbolic link."),
    directory: t("An empty folder."),
    binary: t("A binary file."),
    tooLarge: t("Too large to show."),
    gone: t("The server no longer has this content."),
  };
  return version ? remarks[version.kind] : undefined;
}

function iconOf({ before, after }: FileVersions): string {
  return FILE_ICONS[!before ? "added" : !after ? "deleted" : "modified"];
}
