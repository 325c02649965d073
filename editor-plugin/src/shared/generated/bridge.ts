// Do not edit. `UPDATE_CONTRACT=1 cargo test -p remote-llm-bridge contract` writes this file.

import type * as acp from "@agentclientprotocol/sdk";

export const CONTRACT_VERSION = 1;

export type Attempt = { model: Model,
/**
 * The agent's last message, in Markdown.
 */
answer: string, failure: Failure | null, usage: Usage, seconds: number, files: number,
/**
 * Lines.
 */
added: number, removed: number,
/**
 * A unified diff. `None` if the changes are not kept on this machine.
 */
patch: string | null, };

export type Base64 = string;

export type ChangeKind = "added" | "modified" | "deleted" | "unchanged";

export type ChangeStatus = "waiting" | "applied" | "partial" | "rejected" | "undone";

export type ChangeSummary = { files: number,
/**
 * The first [`Self::MOST_PATHS`] of them.
 */
paths: Array<RelativePath>,
/**
 * Commits, refs or the index have changed too.
 */
git: boolean, };

export type ChatEvent = { "type": "opened" } & Opened | { "type": "offline", reason: string, } | { "type": "log" } & Event | { "type": "local" } & LocalEvent | { "type": "skipped", files: Array<Skipped>, } | { "type": "upload", done: number, total: number, } | { "type": "download", done: number, total: number, } | { "type": "changes", report: Report, earlier: boolean, } | { "type": "withheld", files: Array<Skipped>, } | { "type": "stillRunning", chat: ChatId, } | { "type": "port" } & PortEvent | { "type": "finished" } & Finished | { "type": "warning" } & Failure | { "type": "failed" } & Failure;

export type ChatId = string;

export type CommitReport = { id: string, author: string, subject: string, };

export type Comparison = { original: Attempt, retried: Attempt,
/**
 * Keeping the retry drops these too, with their changes.
 */
laterPrompts: number, };

export type Content = { kind: Kind, size: number, text: string | null,
/**
 * A text that is not UTF-8, whose encoding only an editor knows.
 */
base64?: string, };

export type DecideRequest = {
/**
 * Only the turn's commits are meant.
 */
commits: boolean, decision: DecisionKind, resolution: Resolution, force: boolean, preview: boolean, cwd: string, number: number, paths: Array<RelativePath>, hunks: Array<number>, };

export type DecisionKind = "accept" | "reject" | "undo" | "redo" | "reopen";

export type DeviceCode = {
/**
 * The client's secret, with which it asks for the token.
 */
device_code: string, user_code: string, verification_uri: string, verification_uri_complete: string,
/**
 * In seconds.
 */
expires_in: number,
/**
 * Seconds between two requests for the token.
 */
interval: number, };

export type DiffLine = { side: Side,
/**
 * With its line ending, if it has one. Bytes that are not UTF-8 are replaced.
 */
text: string, };

export type Event = { "kind": "turnStarted", turn: TurnId, at: string, model: Model | null, mode: Mode,
/**
 * The agent goes on by itself, since a task has ended. No prompt follows.
 */
byAgent?: boolean, } | { "kind": "steered", message: TurnId, } | { "kind": "task", task: Task, } | { "kind": "taskUpdate", task: string, update: acp.SessionUpdate, } | { "kind": "changesOffered" } & ChangeSummary | { "kind": "turnEnded" } & TurnEnd | { "kind": "rewound", before: TurnId,
/**
 * The number of the first event that is dropped. A replay from the start skips them all.
 */
firstEvent: number,
/**
 * For the user.
 */
text: string, } | { "kind": "output", stream: Stream, data: Base64, } | { "kind": "localRequests", waiting: number, } | { "kind": "notice", text: string, } | { "kind": "permissionSettled", request: string, allowed: boolean, };

export type Failure = { kind: FailureKind, message: string, hint?: string, };

export type FailureKind = "invalid" | "unauthorized" | "notFound" | "conflict" | "limitSpent" | "busy" | "interrupted" | "unavailable" | "other";

export type FileDiff = { before: Content | null, after: Content | null,
/**
 * Empty unless text changed. Such a file is decided whole.
 */
hunks: Array<HunkDiff>, path: RelativePath, kind: ChangeKind,
/**
 * It is an empty directory.
 */
directory: boolean,
/**
 * Lines, of text.
 */
added: number, removed: number, status: ChangeStatus,
/**
 * How many of its hunks are on disk. A file that waits may have some.
 */
appliedHunks: number,
/**
 * The local file had edits of its own when the change was applied.
 */
merged: boolean,
/**
 * How its last conflict was settled, which [`WriteBack::reopen`] takes back.
 */
resolution: Resolution | null,
/**
 * Why the last attempt to apply or undo it left the file as it is.
 */
reason: Reason | null,
/**
 * The same in words, for a reader of the JSON.
 */
reasonText: string | null, };

export type FileReport = { path: RelativePath, kind: ChangeKind,
/**
 * It is an empty directory.
 */
directory: boolean,
/**
 * Lines, of text.
 */
added: number, removed: number, status: ChangeStatus,
/**
 * How many of its hunks are on disk. A file that waits may have some.
 */
appliedHunks: number,
/**
 * The local file had edits of its own when the change was applied.
 */
merged: boolean,
/**
 * How its last conflict was settled, which [`WriteBack::reopen`] takes back.
 */
resolution: Resolution | null,
/**
 * Why the last attempt to apply or undo it left the file as it is.
 */
reason: Reason | null,
/**
 * The same in words, for a reader of the JSON.
 */
reasonText: string | null, };

export type Finished = { turn: TurnId,
/**
 * Missing if the turn never started.
 */
end: TurnEnd | null,
/**
 * Why the turn did not start, did not end well, or could not bring its changes back. With
 * neither this nor an end, it was cancelled before it started.
 */
failure: Failure | null,
/**
 * The user's limit and usage after the turn.
 */
me: Me | null, };

export type Forked = { session: SessionId, chat: ChatId,
/**
 * The text of the prompt before which it ends, for the user to edit.
 */
prompt: string | null, };

export type GitReport = {
/**
 * `partial` if a ref has not followed.
 */
status: ChangeStatus, reason: Reason | null,
/**
 * The same in words.
 */
reasonText: string | null,
/**
 * Branches and tags, and `HEAD` if it moved while detached or has not followed.
 */
refs: Array<RefReport>,
/**
 * Present if another branch, or none, is checked out afterwards.
 */
switch: HeadReport | null, stashes: Array<CommitReport>,
/**
 * How many paths are staged otherwise than before, apart from those that were committed.
 */
staged: number,
/**
 * Files that are still as in the old commit, since the copy lacks their content in the new one.
 */
outdated: Array<string>,
/**
 * They were signed here, and so have other ids than in the copy.
 */
signed: boolean, };

export type HeadReport = { from: string | null, to: string | null, };

export type HunkDiff = { status: ChangeStatus,
/**
 * Line numbers from 0, in each version.
 */
before: { start: number, end: number, }, after: { start: number, end: number, }, lines: Array<DiffLine>, };

export type Kind = "file" | "executable" | "link" | "directory";

export type LocalEvent = { "kind": "commandAsked", id: string, command: string, shell: string, directory: string,
/**
 * Such as `3 lines, 120 characters`, which tells the user whether they see all of it.
 */
size: string,
/**
 * How many changes wait for the user, and so are not on the disk.
 */
waitingChanges: number, } | { "kind": "serverAsked", id: string, name: string,
/**
 * The file that names it, or the editor.
 */
source: string,
/**
 * Its command line or its URL.
 */
target: string,
/**
 * Where its program starts.
 */
directory: string | null,
/**
 * The names of the variables or headers that it is given.
 */
variables: Array<string>, } | { "kind": "settled", id: string, } | { "kind": "started", id: string, title: string, } | { "kind": "output", id: string, text: string, } | { "kind": "ended", id: string, ok: boolean, outcome: string, };

export type Me = { name: string,
/**
 * The names of your groups.
 */
groups: Array<string>, pinnedModel: Model | null, tokenLimit: number | null, tokensUsed: number,
/**
 * In US dollars.
 */
costLimit: number | null, costUsed: number,
/**
 * The admin has the commands of your agents recorded.
 */
recordsCommands: boolean,
/**
 * 80% or more is used of a limit that applies to you.
 */
nearLimit: boolean, resetAt: string, };

export type Mode = "read-only" | "plan" | "ask" | "auto";

export type Model = string;

export type ModelInfo = { model: Model, title: string,
/**
 * A new chat gets this one.
 */
default: boolean,
/**
 * Why it cannot run on this server.
 */
problem: Failure | null, };

export type Opened = { session: SessionId, chat: ChatId,
/**
 * Whether turns are synced with the local project.
 */
synced: boolean, me: Me | null, options: acp.SessionConfigOption[], running: TurnId | null, };

export type PastPrompt = { turn: TurnId, at: string,
/**
 * Its first line, cut to a length that suits a list.
 */
title: string, model: Model, mode: Mode,
/**
 * How many files its turn changed.
 */
files: number,
/**
 * The agent cannot go back to here, so it would get the earlier messages without tool calls.
 */
recapOnly: boolean,
/**
 * Why the project's files cannot go back to here. Only a client knows.
 */
cannotRewindFiles: Failure | null,
/**
 * Why it cannot be tried again.
 */
cannotRetry: Failure | null,
/**
 * The jobs that try it again, and wait for the user's choice.
 */
retries: Array<SessionId>, };

export type PersonalEntry = {
/**
 * From the home directory.
 */
path: string,
/**
 * Its kind, or why it is left out.
 */
remark: string, };

export type PersonalOffer = { gateway: string, items: Array<PersonalEntry>, leftOut: Array<PersonalEntry>, };

export type PortEvent = { "kind": "offered", port: number, } | { "kind": "withdrawn", port: number, } | { "kind": "opened", port: number, wantedPort: number, localPort: number, url: string, } | { "kind": "exposed", port: number, };

export type Reason = { "kind": "overlap" } | { "kind": "unmergeable" } | { "kind": "editedHere" } | { "kind": "editedAndMoved", "detail": string } | { "kind": "deletedHere" } | { "kind": "review" } | { "kind": "sensitive", "detail": string } | { "kind": "exposes", "detail": string } | { "kind": "mostDeleted" } | { "kind": "discardsWork" } | { "kind": "movedAway", "detail": Skipped } | { "kind": "branchSwitched", "detail": { from: string, to: string, } } | { "kind": "withCommits" } | { "kind": "rewritesPushed", "detail": string } | { "kind": "dropsCommits", "detail": number } | { "kind": "commitsHeldPath", "detail": { path: string, why: string, } } | { "kind": "unfiltered", "detail": { path: string, filter: string, } } | { "kind": "unsentContent", "detail": string } | { "kind": "gitFailed", "detail": string } | { "kind": "notUploaded" } | { "kind": "collision" } | { "kind": "obstructed" } | { "kind": "readOnly" } | { "kind": "locked" } | { "kind": "restless" } | { "kind": "savedAside", "detail": string } | { "kind": "failed", "detail": string } | { "kind": "forbidden", "detail": string };

export type RefReport = { name: string, before: string | null, after: string | null,
/**
 * Why the last apply or undo left it as it was.
 */
left: string | null,
/**
 * The ref that has the agent's version, while this one does not.
 */
keptAs: string | null, };

export type RelativePath = string;

export type Report = {
/**
 * What the user calls the turn. It counts the project's change sets from 1.
 */
number: number, session: SessionId,
/**
 * `None` for what a background process wrote between turns.
 */
turn: TurnId | null, chat: ChatId | null, at: string, files: Array<FileReport>,
/**
 * The new ones, oldest first.
 */
commits: Array<CommitReport>,
/**
 * `None` if the repository did not change.
 */
git: GitReport | null, };

export type Resolution = "report" | "mine" | "theirs" | "markers";

export type RewindScope = "chat" | "files" | "both";

export type Rewound = {
/**
 * The chat's turns have changed. The log tells how.
 */
chat: boolean,
/**
 * The text of the prompt that was dropped first, for the user to edit.
 */
prompt: string | null,
/**
 * What was taken out of the project. A file with a reason stays as it is.
 */
undone: Array<Report>,
/**
 * What was put into it.
 */
applied: Array<Report>,
/**
 * Some of `undone` needs the user's consent, so nothing else was done. Call again with `force`.
 */
needsForce: boolean, };

export type SessionId = string;

export type Side = "both" | "removed" | "added";

export type SkipReason = "ignored" | "excluded" | "dependencies" | "secret" | { "tooLarge": { cap: number, } } | { "tooMany": { cap: number, } } | { "tooMuch": { cap: number, } } | "linkLeaves" | "name" | "special" | "unreadable" | "hidden" | "encrypted" | "tooManyRules" | "tooManyNames";

export type Skipped = {
/**
 * For people to read. It ends with `/` if it is a whole directory.
 */
path: string, reason: SkipReason, };

export type SoFar = {
/**
 * Each counts as waiting. One that is too large to show has neither of its versions.
 */
files: Array<FileDiff>,
/**
 * How many more have changed.
 */
leftOut: number, };

export type Status = { gateway: string | null, me: Me | null, models: Array<ModelInfo>, failure: Failure | null, };

export type Stream = "stdout" | "stderr";

export type Task = { id: string, kind: TaskKind, title: string, state: TaskState, };

export type TaskKind = "background" | "subagent";

export type TaskState = "running" | "done" | "failed" | "stopped";

export type TurnEnd = { turn: TurnId, at: string, stopReason: acp.StopReason, failure?: Failure | null,
/**
 * Of a command: its status, or 128 plus the signal that ended it.
 */
exitCode?: number | null, usage: Usage, changes?: ChangeSummary | null,
/**
 * These still run, and the agent may go on when one ends.
 */
openTasks?: Array<Task>, };

export type TurnId = string;

export type Usage = {
/**
 * Input that came from no cache.
 */
input: number, cacheRead: number, cacheWrite: number,
/**
 * The part of `cache_write` that is kept for an hour or more, which costs more.
 */
cacheWriteHour?: number, output: number,
/**
 * Web searches that the provider ran, and charges for beside the tokens.
 */
searches?: number,
/**
 * Some of it is an estimate, because a stream was cut or gave no figures.
 */
estimated: boolean,
/**
 * In US dollars at the prices of the time, unless a model had no price.
 */
cost?: number, };
