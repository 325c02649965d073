/** The JSON of the gateway's routes, as far as the page reads it. */

import type { Failure } from "../shared/contract.ts";

export interface SessionInfo {
  id: string;
  project: string | null;
  label: string;
}

export interface ChatInfo {
  id: string;
  session: string;
  title: string;
  model: string | null;
  running: boolean;
  asks: boolean;
  activeAt: string;
}

export interface JobInfo {
  id: string;
  chat: string;
  title: string;
  model: string;
  state: "queued" | "running" | "done" | "failed" | "cancelled";
  createdAt: string;
  unapplied: boolean;
  failure: Failure | null;
  check: { command: string; exitCode: number | null; output: string } | null;
}

export interface SessionDetails {
  label: string;
  syncedAt: string | null;
  waits: boolean;
  job: JobInfo | null;
}

export type Version =
  | { kind: "text"; text: string; executable: boolean }
  | { kind: "link"; target: string }
  | { kind: "directory" | "binary" | "tooLarge" | "gone" };

export interface FileVersions {
  path: string;
  before: Version | null;
  after: Version | null;
}

export interface TurnDiff {
  waits: boolean;
  files: FileVersions[];
  leftOut: number;
  commits: { id: string; author: string; message: string; patch: string }[];
  commitsNote: string | null;
}

export interface Figures {
  total: number;
  cost: number | null;
}

export interface TokenInfo {
  id: string;
  name: string;
  kind: string;
  createdAt: string;
  lastUsedAt: string | null;
  expiresAt: string | null;
}

export interface Account {
  name: string;
  own: {
    tokensUsed: number;
    tokenLimit: number | null;
    costUsed: number;
    costLimit: number | null;
    resetAt: string;
  };
  shared: { group: string | null; percent: number; resetAt: string }[];
  periods: (Figures & { start: string; models: (Figures & { model: string })[] })[];
  tokens: TokenInfo[];
  thisBrowser: string;
}

export interface NotificationChoices {
  webhook: string | null;
  pushesHere: boolean;
  pushKey: string;
}

export function isOver({ state }: JobInfo): boolean {
  return state !== "queued" && state !== "running";
}
