/** What `remote-llm acp` adds to ACP, and the parts of it that the editor names or extends. */

import type * as bridge from "./generated/bridge.ts";

export * from "./generated/bridge.ts";

type WithFiles = { files: bridge.Skipped[] };

export type ChatEvent =
  | Exclude<bridge.ChatEvent, WithFiles>
  | { type: Extract<bridge.ChatEvent, WithFiles>["type"]; files: Skipped[] };
export type LogEvent = Extract<ChatEvent, { type: "log" }>;
export type Progress = Omit<Extract<ChatEvent, { type: "upload" }>, "type">;
export type Skipped = bridge.Skipped & { reasonText: string };

/** The editor's own failures have no kind. */
export type Failure = Omit<bridge.Failure, "kind"> & Partial<bridge.Failure>;
export type Status = Omit<bridge.Status, "failure"> & { failure: Failure | null };

/** `hasMarkers` is the editor's finding: the markers that a decision wrote are still in the file. */
export type FileReport = bridge.FileReport & { hasMarkers?: boolean };
export type Report = Omit<bridge.Report, "files"> & { files: FileReport[] };

/** A turn's changes, or some of its files, or some hunks of one file, or its commits. */
export type Selection = Fields<"number"> & Partial<Fields<"paths" | "hunks" | "commits">>;
export type Decision = Fields<"decision"> & Partial<Fields<"resolution" | "force" | "preview">>;
type Fields<Name extends keyof bridge.DecideRequest> = Pick<bridge.DecideRequest, Name>;

/** What the agent would like to run or use on this machine. */
export type LocalRequest = Extract<bridge.LocalEvent, { kind: "commandAsked" | "serverAsked" }>;
