/** What `remote-llm acp` adds to ACP. docs/bridge.md describes it. */

import type { SessionConfigOption, StopReason } from "@agentclientprotocol/sdk";

export const CONTRACT_VERSION = 1;

export interface Failure {
  message: string;
  hint?: string;
  kind?: string;
}

export interface Me {
  name: string;
  pinnedModel: string | null;
  tokenLimit: number | null;
  tokensUsed: number;
  nearLimit: boolean;
  resetAt: string;
}

export interface Status {
  gateway: string | null;
  me: Me | null;
  models: { model: string; title: string; default: boolean }[];
  failure: Failure | null;
}

export type ChatEvent =
  | { type: "opened"; me: Me | null; running: string | null; options: SessionConfigOption[] }
  | { type: "offline"; reason: string }
  | ({ type: "upload" | "download" } & Progress)
  | { type: "skipped" | "withheld"; files: Skipped[] }
  | LogEvent
  | { type: "changes"; report: Report }
  | { type: "finished"; end: TurnEnd | null; failure: Failure | null; me: Me | null }
  | ({ type: "warning" | "failed" } & Failure);

export type LogEvent = { type: "log" } & (
  | { kind: "turnStarted"; turn: string; at: string; model: string | null }
  | { kind: "notice"; text: string }
  | ({ kind: "turnEnded" } & TurnEnd)
);

export interface Progress {
  done: number;
  total: number;
}

export interface TurnEnd {
  turn: string;
  at: string;
  stopReason: StopReason;
  failure?: Failure;
  usage: { input: number; cacheRead: number; cacheWrite: number; output: number };
}

export interface Skipped {
  path: string;
  reason: string | object;
  reasonText: string;
}

export interface Report {
  number: number;
  turn: string | null;
  chat: string | null;
  files: FileReport[];
}

export type ChangeStatus = "waiting" | "applied" | "partial" | "rejected" | "undone";

export interface FileReport {
  path: string;
  kind: "added" | "modified" | "deleted" | "unchanged";
  added: number;
  removed: number;
  status: ChangeStatus;
  directory: boolean;
  appliedHunks: number;
  reason: { kind: string; detail?: unknown } | null;
  reasonText: string | null;
  /** How its last conflict was settled, while that can be taken back. */
  resolution: Resolution | null;
  /** Not the bridge's: the markers that a decision wrote are still in the file. */
  hasMarkers?: boolean;
}

export interface FileDiff extends FileReport {
  before: Version | null;
  after: Version | null;
  hunks: Hunk[];
}

/** A text that is not UTF-8 comes as bytes. What is not text has neither. */
export interface Version {
  text: string | null;
  base64?: string;
}

export interface Hunk {
  status: ChangeStatus;
  after: { start: number; end: number };
  lines: { side: "both" | "removed" | "added" }[];
}

/** A turn's changes, or some of its files, or some hunks of one file. */
export interface Selection {
  number: number;
  paths?: string[];
  hunks?: number[];
}

export type Resolution = "mine" | "theirs" | "markers";

export interface Decision {
  decision: "accept" | "reject" | "undo" | "redo" | "reopen";
  resolution?: Resolution;
  force?: boolean;
  preview?: boolean;
}
