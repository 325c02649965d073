/** What the user can do about a change, for the chat's cards and the diff editor alike. */

import type { ChangeStatus, Decision, FileReport, GitReport, Report } from "./contract.ts";
import { type Phrase, t } from "./words.ts";

export type Choice = keyof typeof CHOICES;

/** Keeping what is applied only marks it as seen, so it has no decision. */
export const CHOICES = {
  keep: { label: "Keep", icon: "check", decision: null },
  revert: { label: "Revert", icon: "discard", decision: { decision: "undo" } },
  restore: { label: "Restore", icon: "redo", decision: { decision: "redo" } },
  apply: { label: "Apply", icon: "check", decision: { decision: "accept" } },
  discard: { label: "Discard", icon: "close", decision: { decision: "reject" } },
  mine: {
    label: "Keep mine",
    icon: "account",
    decision: { decision: "accept", resolution: "mine" },
  },
  theirs: {
    label: "Take the agent's",
    icon: "sparkle",
    decision: { decision: "accept", resolution: "theirs" },
  },
  markers: {
    label: "Merge by hand",
    icon: "git-merge",
    decision: { decision: "accept", resolution: "markers" },
  },
  reopen: { label: "Choose again", icon: "history", decision: { decision: "reopen" } },
} as const satisfies Record<string, { label: Phrase; icon: string; decision: Decision | null }>;

export function choicesForFile(file: FileReport, kept: boolean): Choice[] {
  const keptAllMine = file.resolution === "mine" && file.status === "rejected";
  if (file.hasMarkers || keptAllMine) return ["reopen"];
  const choices = choicesFor(file.status, file, kept);
  return file.resolution && !isWaiting(file) ? [...choices, "reopen"] : choices;
}

/** `status` is the file's, or that of one of its hunks. */
export function choicesFor(status: ChangeStatus, file: FileReport, kept: boolean): Choice[] {
  if (status === "undone" || status === "rejected") return ["restore"];
  if (status !== "waiting") return kept ? ["revert"] : ["keep", "revert"];
  if (file.reason?.kind === "overlap") return ["mine", "theirs", "markers"];
  if (isConflict(file)) return ["mine", "theirs"];
  return file.reason?.kind === "forbidden" ? ["discard"] : ["apply", "discard"];
}

/** Applied commits are reverted only with their whole turn. */
export function choicesForCommits({ status, reason }: GitReport): [Choice, Phrase][] {
  if (status === "waiting") {
    return [
      ["apply", "Apply commits"],
      ["discard", "Discard commits"],
    ];
  }
  const isDeclined = status === "undone" || status === "rejected";
  return isDeclined && reason?.kind !== "forbidden" ? [["restore", "Restore commits"]] : [];
}

export function canRevert({ files, git }: Report): boolean {
  return files.some(isOnDisk) || git?.status === "applied" || git?.status === "partial";
}

export function waits({ files, git }: Report): boolean {
  return files.some(isWaiting) || git?.status === "waiting";
}

export function isWaiting(file: FileReport): boolean {
  return file.status === "waiting";
}

export function isOnDisk(file: FileReport): boolean {
  return file.appliedHunks > 0;
}

/** A file that is decided may have a reason too: that of an attempt to change it which failed. */
export function isConflict(file: FileReport): boolean {
  return isWaiting(file) && clashes(file);
}

export function clashes(file: FileReport): boolean {
  const kinds = ["overlap", "unmergeable", "editedHere", "deletedHere", "editedAndMoved"];
  return kinds.includes(file.reason?.kind ?? "");
}

/** What a word on all files takes. One that could run something gets a decision of its own. */
export function isPlainlyHeld(file: FileReport): boolean {
  const isRisky = ["sensitive", "exposes", "withCommits"].includes(file.reason?.kind ?? "");
  return isWaiting(file) && !isRisky && (needsConsent(file) || !file.reason);
}

export function needsConsent(file: FileReport): boolean {
  const kinds = [
    "review",
    "sensitive",
    "exposes",
    "mostDeleted",
    "branchSwitched",
    "discardsWork",
    "movedAway",
    "withCommits",
  ];
  return kinds.includes(file.reason?.kind ?? "");
}

/** A word for a change that is not simply applied. */
export function outcome(status: ChangeStatus, file: FileReport, kept: boolean): string {
  if (file.hasMarkers) return t("Needs merging");
  if (status === "undone") return t("Reverted");
  if (file.resolution === "mine" && status !== "waiting") return t("Kept yours");
  if (status === "rejected") return t("Discarded");
  if (status === "waiting") return isConflict(file) ? t("Conflict") : t("Held");
  if (status === "partial") return t("In part");
  return kept ? t("Kept") : "";
}
