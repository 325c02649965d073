/** The user's decisions about a turn's changes. */

import * as vscode from "vscode";
import {
  CHOICES,
  type Choice,
  canRevert,
  isOnDisk,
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
    const paths = last.files.filter(isOnDisk).map((file) => file.path);
    const subjects = last.commits.map(({ id, subject }) => `${id.slice(0, 7)} ${subject}`);
    if (
      await ask(t("Revert turn {0}?", last.number), summary([...subjects, ...paths]), t("Revert"))
    ) {
      await this.choose(project, { number: last.number }, "revert");
    }
  }

  /** The files of the chat's last turn, and any that wait from other turns. */
  async recent(project: Project, chat: Chat): Promise<{ number: number; file: FileReport }[]> {
    await project.refresh();
    const last = project.reports.findLast((report) => chat.transcript.owns(report));
    return project.reports.flatMap(({ number, files }) => {
      const shown = number === last?.number ? files : files.filter(isWaiting);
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
