/** The part of a turn's card for its commits, and for what else it did to the repository. */

import { type Choice, choicesForCommits } from "../shared/choices.ts";
import type { CommitReport, GitReport, RefReport } from "../shared/contract.ts";
import { t, told } from "../shared/words.ts";
import { Button, Icon } from "./controls.tsx";
import { call } from "./host.ts";

const MOST_ROWS = 8;

interface Props {
  number: number;
  commits: CommitReport[];
  git: GitReport;
  /** The files that wait only for the commits, and are decided with them. */
  paths: string[];
}

export function Commits({ number, commits, git, paths }: Props) {
  const choose = async (choice: Choice) => {
    if (paths.length > 0 && choice !== "restore") await call("choose", { number, paths }, choice);
    await call("choose", { number, commits: true }, choice);
  };
  const earlier = commits.length - MOST_ROWS;
  const refs = git.refs.toSorted((one, other) => +Boolean(other.left) - +Boolean(one.left));
  const stays = refs.some(({ name, left }) => name === "HEAD" && left);
  const choices = choicesForCommits(git);
  const state = git.reason ? told(git.reason.kind, git.reasonText ?? "") : standing(git);
  return (
    <div class={`commits ${git.status}`}>
      <ul>
        {earlier > 0 && <Row icon="ellipsis" text={t("and {0} more", earlier)} />}
        {commits.slice(-MOST_ROWS).map(({ id, subject }) => (
          <Row key={id} icon="git-commit" text={subject} note={id.slice(0, 7)} />
        ))}
        {refs.slice(0, MOST_ROWS).map((change) => (
          <Ref key={change.name} change={change} />
        ))}
        {refs.length > MOST_ROWS && (
          <Row icon="ellipsis" text={t("and {0} more", refs.length - MOST_ROWS)} />
        )}
        {git.switch && !stays && (
          <Row icon="arrow-swap" text={git.switch.to ?? "HEAD"} note={t("checked out")} />
        )}
        {git.stashes.slice(-MOST_ROWS).map(({ id, subject }) => (
          <Row key={id} icon="git-stash" text={subject} note={t("stash")} />
        ))}
        {git.staged > 0 && <Row icon="diff" text={t("Staged or unstaged: {0}", git.staged)} />}
        {git.outdated.slice(0, MOST_ROWS).map((path) => (
          <li key={path} class="decision">
            <p>
              <Icon name="warning" />{" "}
              {t("{0} is not updated, as the copy lacks its content. Run git restore on it", path)}
            </p>
          </li>
        ))}
      </ul>
      {state && (
        <div class="decision">
          <p class={git.reason ? "" : "muted"} title={git.reasonText ?? ""}>
            {git.reason && <Icon name="warning" />} {state}
          </p>
          {choices.length > 0 && (
            <div class="buttons">
              {choices.map(([choice, label]) => (
                <Button key={choice} look="secondary" onClick={() => choose(choice)}>
                  {t(label)}
                </Button>
              ))}
            </div>
          )}
        </div>
      )}
    </div>
  );
}

function Ref({ change: { name, before, after, left, keptAs } }: { change: RefReport }) {
  const icon = name.startsWith("refs/tags/") ? "tag" : "git-branch";
  const text = name.replace(/^refs\/(heads|tags)\//, "");
  if (!left) {
    return <Row icon={icon} text={text} note={t(!before ? "new" : after ? "moved" : "deleted")} />;
  }
  return (
    <>
      <Row icon={icon} text={text} note={t("not moved")} />
      <li class="decision">
        <p>
          <Icon name="warning" /> {told(left, left)}
        </p>
        {keptAs && <p class="muted">{t("The agent's commits are in {0}", keptAs)}</p>}
      </li>
    </>
  );
}

function Row({ icon, text, note }: { icon: string; text: string; note?: string }) {
  return (
    <li class="entry" title={text}>
      <Icon name={icon} />
      <span class="subject">{text}</span>
      <span class="outcome">{note}</span>
    </li>
  );
}

function standing({ status, signed }: GitReport): string {
  if (status === "undone") return t("Reverted");
  if (status === "rejected") return t("Discarded");
  return signed ? t("Signed with your key") : "";
}
