/** The questions before changes are reverted or restored. They all come before any file is touched,
 * so that Cancel changes nothing. */

import { clashes, needsConsent } from "../shared/choices.ts";
import type { Decision, FileReport, Selection } from "../shared/contract.ts";
import { type Phrase, t, told } from "../shared/words.ts";
import { ask } from "./notifications.ts";
import type { Project } from "./project.ts";

type Order = Selection & Decision;

interface Obstacle {
  files: FileReport[];
  question: Phrase;
  /** What each answer adds to the order. */
  answers: [Phrase, Partial<Decision>][];
}

const MAX_LINES = 10;
const BY_HAND: Obstacle["answers"] = [["Merge by hand", { resolution: "markers" }]];

/** The order with the user's answers in it, or nothing if they cancel. */
export async function agree(project: Project, order: Order): Promise<Order | null> {
  if (order.decision !== "undo" && order.decision !== "redo") return order;
  if (order.commits) return order;
  const params = { cwd: project.cwd, ...order, preview: true };
  const { files, git } = await project.bridge.request("_remote-llm/decide", params);
  if (order.decision === "undo" && !order.force && git?.reason) {
    const held = files.filter((file) => needsConsent(file) && file.reason?.kind !== "withCommits");
    const detail = summary([told(git.reason.kind, git.reasonText ?? ""), ...held.map(explained)]);
    const agrees = await ask(t("Revert the commits too?"), detail, t("Revert"));
    return agrees ? agree(project, { ...order, force: true }) : null;
  }
  const obstacle = obstacles(order, files).find(({ files }) => files.length > 0);
  if (!obstacle) return order;

  const others = files.filter((file) => !obstacle.files.includes(file)).map((file) => file.path);
  const answers = new Map<string, Partial<Order>>(
    obstacle.answers.map(([name, more]) => [t(name), more]),
  );
  if (others.length > 0) answers.set(t("Leave these out"), { paths: others });
  const detail = summary(obstacle.files.map(explained));
  const more = answers.get((await ask(t(obstacle.question), detail, ...answers.keys())) ?? "");
  return more ? agree(project, { ...order, ...more }) : null;
}

export function explained({ path, reason, reasonText }: FileReport): string {
  return `${path}: ${told(reason?.kind ?? "", reasonText ?? "")}`;
}

export function summary(lines: string[]): string {
  const more = lines.length > MAX_LINES ? [t("and {0} more", lines.length - MAX_LINES)] : [];
  return [...lines.slice(0, MAX_LINES), ...more].join("\n");
}

function obstacles({ decision, force, resolution, hunks }: Order, files: FileReport[]): Obstacle[] {
  const conflicts = resolution ? [] : files.filter(clashes);
  const overlaps = conflicts.filter((file) => file.reason?.kind === "overlap");
  const byHand: Obstacle = {
    files: overlaps,
    question: "These lines have changed since. Write both versions, to merge by hand?",
    answers: BY_HAND,
  };
  if (decision === "undo") {
    const held = force ? [] : files.filter(needsConsent);
    const answers: Obstacle["answers"] = [["Revert", { force: true }]];
    return [{ files: held, question: "Revert these too?", answers }, byHand];
  }
  if (hunks) return [byHand];
  const theirs: Obstacle["answers"] = [["Take the agent's", { resolution: "theirs" }]];
  const answers = overlaps.length > 0 ? [...theirs, ...BY_HAND] : theirs;
  return [
    { files: conflicts, question: "These files have changed since. Restore anyway?", answers },
  ];
}
