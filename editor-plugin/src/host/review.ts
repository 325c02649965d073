/** The user's decisions about a turn's changes. */

import * as vscode from "vscode";
import {
  CHOICES,
  type Choice,
  canRevert,
  isOnDisk,
  isPlainlyHeld,
  isWaiting,
  needsConsent,
} from "../shared/choices.ts";
import type { Decision, FileReport, Selection } from "../shared/contract.ts";
import { t } from "../shared/words.ts";
import { agree, explained, summary } from "./agreement.ts";
import type { Buffers } from "./buffers.ts";
import type { Chat } from "./chat.ts";
import type { Kept, Memory } from "./memory.ts";
import { ask, inform, warn } from "./notifications.ts";
import type { Project } from "./project.ts";

const MAX_KEPT = 2000;
const MAX_OPENED = 10;

export class Review {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onChanged = this.changed.event;

  constructor(
    private readonly buffers: Buffers,
    private readonly memory: Memory,
  ) {}

  async choose(project: Project, selection: Selection, choice: Choice): Promise<void> {
    const { decision } = CHOICES[choice];
    if (decision) await this.decide(project, selection, decision);
    else this.keep(project, selection);
    this.changed.fire();
  }

  /** Another chat's turn is never meant. */
  async undoLastTurn(project: Project, { transcript }: Chat): Promise<void> {
    await project.refresh();
    const last = project.reports.findLast((it) => transcript.owns(it) && canRevert(it));
    if (!last) return void inform(t("This chat has no changes to revert."));
    // What was fetched during the turn has reports of its own.
    const parts = project.reports.filter((it) => it.turn === last.turn && canRevert(it));
    const paths = new Set(
      parts.flatMap(({ files }) => files.filter(isOnDisk).map((it) => it.path)),
    );
    const commits = parts.flatMap((part) => part.commits);
    const subjects = commits.map(({ id, subject }) => `${id.slice(0, 7)} ${subject}`);
    const detail = summary([...subjects, ...paths]);
    if (!(await ask(t("Revert turn {0}?", last.number), detail, t("Revert")))) return;
    for (const { number } of parts.toReversed()) {
      await this.choose(project, { number }, "revert");
      if (project.reports.some((it) => it.number === number && canRevert(it))) break;
    }
  }

  /** Fetches a running turn's changes, or else applies what is held of this chat's. */
  async apply(project: Project, chat: Chat): Promise<void> {
    if (await chat.soFar.fetch()) return;
    await project.refresh();
    const held = project.reports.filter(
      (report) => chat.transcript.owns(report) && report.files.some(isPlainlyHeld),
    );
    if (held.length === 0) void inform(t("There is nothing to apply."));
    for (const { number, files, git } of held) {
      const paths = files.filter(isPlainlyHeld).map((file) => file.path);
      await this.choose(project, { number, paths }, "apply");
      if (git?.reason?.kind === "review")
        await this.choose(project, { number, commits: true }, "apply");
    }
  }

  /** The files of the chat's last turn, and any that wait from other turns. */
  async recent(project: Project, chat: Chat): Promise<{ number: number; file: FileReport }[]> {
    await project.refresh();
    const last = project.reports.findLast((report) => chat.transcript.owns(report));
    return project.reports.flatMap(({ number, turn, files }) => {
      const shown = turn === last?.turn ? files : files.filter(isWaiting);
      return shown.map((file) => ({ number, file }));
    });
  }

  isKept(project: Project, number: number, path: string, hunk?: number): boolean {
    return this.marksIn(project).some((kept) => {
      const isSameFile = kept.number === number && kept.path === path;
      return isSameFile && (kept.hunk === undefined || kept.hunk === hunk);
    });
  }

  keptFiles(project: Project | null): Record<number, string[]> {
    const files: Record<number, string[]> = {};
    for (const { number, path, hunk } of project ? this.marksIn(project) : []) {
      if (hunk !== undefined) continue;
      files[number] ??= [];
      files[number].push(path);
    }
    return files;
  }

  private marksIn(project: Project): Kept[] {
    const turns = new Map(project.reports.map(({ number, turn }) => [number, turn]));
    const isOfTurn = ({ number, turn }: Kept) => turn === undefined || turn === turns.get(number);
    return this.memory.get("kept").filter((kept) => kept.cwd === project.cwd && isOfTurn(kept));
  }

  private keep({ cwd, reports }: Project, { number, paths = [], hunks }: Selection): void {
    const turn = reports.find((report) => report.number === number)?.turn;
    const marks = paths.flatMap((path) =>
      (hunks ?? [undefined]).map((hunk) => ({ cwd, number, turn, path, hunk })),
    );
    this.memory.set("kept", [...this.memory.get("kept"), ...marks].slice(-MAX_KEPT));
  }

  private async decide(project: Project, selection: Selection, decision: Decision): Promise<void> {
    const filesOfTurn = () =>
      project.reports.find(({ number }) => number === selection.number)?.files ?? [];
    const paths = selection.paths ?? filesOfTurn().map((file) => file.path);
    await this.buffers.saveForDecision(project, paths);
    const agreed = await agree(project, { ...selection, ...decision });
    if (!agreed) return;
    const report = await project.bridge.request("_remote-llm/decide", {
      cwd: project.cwd,
      ...agreed,
    });
    await project.refresh();

    // What waits has its reason on the card. With hunks, it may be that of the file's other hunks.
    const isExpected = (file: FileReport) =>
      isWaiting(file) && (decision.decision !== "accept" || needsConsent(file));
    const left = report.files.filter((file) => file.reason && !isExpected(file));
    if (left.length > 0) void warn(t("Left as it is: {0}", summary(left.map(explained))));
    const concerned = new Set(report.files.map((file) => file.path));
    const marked = filesOfTurn().filter((file) => file.hasMarkers && concerned.has(file.path));
    for (const { path } of marked.slice(0, MAX_OPENED)) {
      await vscode.window.showTextDocument(project.uriOf(path), { preview: false });
    }
  }
}
