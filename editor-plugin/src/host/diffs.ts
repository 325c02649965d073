/** A turn's changes in the native diff editor, with the choices for each hunk above it. */

import { existsSync } from "node:fs";
import { basename } from "node:path";
import * as vscode from "vscode";
import {
  CHOICES,
  type Choice,
  choicesFor,
  choicesForFile,
  isConflict,
  outcome,
} from "../shared/choices.ts";
import type { Content, FileDiff, HunkDiff, Selection } from "../shared/contract.ts";
import { DOUBLE_CLICK_MILLISECONDS } from "../shared/messages.ts";
import { t } from "../shared/words.ts";
import { inform } from "./notifications.ts";
import type { Project } from "./project.ts";
import type { Projects } from "./projects.ts";
import type { Review } from "./review.ts";

export const SCHEME = "remote-llm";
export const CHOOSE_COMMAND = "remoteLlm.chooseInDiff";

/** Both sides are stored versions, so a hunk stays in its place whatever happens to the file. */
interface Side {
  cwd: string;
  number: number;
  path: string;
  side: "before" | "after";
}

export class Diffs implements vscode.TextDocumentContentProvider, vscode.CodeLensProvider {
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changed.event;
  private readonly lensesChanged = new vscode.EventEmitter<void>();
  readonly onDidChangeCodeLenses = this.lensesChanged.event;
  private lastClick = 0;

  constructor(
    private readonly projects: Projects,
    private readonly review: Review,
  ) {
    review.onChanged(() => this.lensesChanged.fire());
    // A change that is merged as it is applied gets new versions, and with them new hunks.
    projects.onChanged(() => {
      this.lensesChanged.fire();
      for (const { uri } of vscode.workspace.textDocuments) {
        if (uri.scheme === SCHEME) this.changed.fire(uri);
      }
    });
  }

  async open(project: Project, number: number, path: string): Promise<void> {
    const place = { cwd: project.cwd, number, path };
    const file = await diffOf(project, place);
    if (file.directory || [file.before, file.after].some(isBinary)) {
      return void inform(t("{0} is not a text file, so there is no diff to show.", path));
    }
    // In a conflict the choice is between the user's file and the agent's.
    const againstLocal = isConflict(file) && existsSync(project.paths.local(path));
    const left = againstLocal ? project.uriOf(path) : uriOf({ ...place, side: "before" });
    const title = againstLocal
      ? t("{0}: yours ↔ the agent's", basename(path))
      : t("{0}: turn {1}", basename(path), number);
    await vscode.commands.executeCommand(
      "vscode.diff",
      left,
      uriOf({ ...place, side: "after" }),
      title,
    );
  }

  /** By the second half of a double click, another button may have taken the place of the first. */
  async click(uri: vscode.Uri, hunks: Selection["hunks"], choice: Choice): Promise<void> {
    const isSecondHalf = Date.now() - this.lastClick < DOUBLE_CLICK_MILLISECONDS;
    this.lastClick = Date.now();
    if (!isSecondHalf) await this.choose(uri, hunks, choice);
  }

  private async choose(uri: vscode.Uri, hunks: Selection["hunks"], choice: Choice): Promise<void> {
    const side = sideOf(uri);
    const selection = { number: side.number, paths: [side.path], hunks };
    await this.review.choose(await this.projects.at(side.cwd), selection, choice);
  }

  /** Takes or drops the hunk at or after the cursor, and moves on to the next. */
  async chooseAtCursor(takes: boolean): Promise<void> {
    const editor = vscode.window.visibleTextEditors
      .filter(({ document: { uri } }) => uri.scheme === SCHEME && sideOf(uri).side === "after")
      .find(({ document }) => String(document.uri) === String(activeDiff()?.modified));
    if (!editor) return;
    const side = sideOf(editor.document.uri);
    const file = await diffOf(await this.projects.at(side.cwd), side);
    if (isConflict(file)) return;
    const { hunks } = file;
    const next = hunks.findIndex((hunk) => editor.selection.active.line < hunk.after.end);
    const place = next === -1 ? hunks.length - 1 : next;
    const wanted: Choice[] = takes ? ["keep", "apply", "restore"] : ["revert", "discard"];
    const offered = choicesFor(hunks[place]?.status ?? file.status, file, false);
    const choice = offered.find((each) => wanted.includes(each));
    if (choice) await this.choose(editor.document.uri, place < 0 ? undefined : [place], choice);
    const following = hunks[place + 1];
    if (!following) return;
    const { start } = rangeOf(following);
    editor.selection = new vscode.Selection(start, start);
    editor.revealRange(editor.selection, vscode.TextEditorRevealType.InCenterIfOutsideViewport);
  }

  async provideTextDocumentContent(uri: vscode.Uri): Promise<string> {
    const side = sideOf(uri);
    const project = await this.projects.at(side.cwd);
    const version = (await diffOf(project, side))[side.side];
    if (!version?.base64) return version?.text ?? "";
    // The file's own editor may have been given another encoding than the settings name.
    const local = project.uriOf(side.path);
    const open = vscode.workspace.textDocuments.find(({ uri }) => String(uri) === String(local));
    const bytes = Buffer.from(version.base64, "base64");
    return open
      ? vscode.workspace.decode(bytes, { encoding: open.encoding })
      : vscode.workspace.decode(bytes, { uri: local });
  }

  async provideCodeLenses({ uri }: vscode.TextDocument): Promise<vscode.CodeLens[]> {
    const side = sideOf(uri);
    if (side.side === "before") return [];
    const project = await this.projects.at(side.cwd);
    const file = await diffOf(project, side);
    const lenses = (range: vscode.Range, status: HunkDiff["status"], hunk?: number) => {
      const kept = this.review.isKept(project, side.number, side.path, hunk);
      const choices =
        hunk === undefined ? choicesForFile(file, kept) : choicesFor(status, file, kept);
      const commands: vscode.Command[] = choices.map((choice) => ({
        title: `$(${CHOICES[choice].icon})\u00a0${t(CHOICES[choice].label)}`,
        command: CHOOSE_COMMAND,
        arguments: [uri, hunk === undefined ? undefined : [hunk], choice],
      }));
      const title = outcome(status, file, kept);
      const all = title ? [{ title, command: "" }, ...commands] : commands;
      return all.map((command) => new vscode.CodeLens(range, command));
    };
    if (isConflict(file) || file.kind !== "modified" || file.hunks.length === 0) {
      const [first] = file.hunks;
      return lenses(first ? rangeOf(first) : new vscode.Range(0, 0, 0, 0), file.status);
    }
    return file.hunks.flatMap((hunk, place) => lenses(rangeOf(hunk), hunk.status, place));
  }
}

async function diffOf(project: Project, { number, path }: Omit<Side, "side">): Promise<FileDiff> {
  const params = { cwd: project.cwd, number, paths: [path] };
  const { files } = await project.bridge.request("_remote-llm/diff", params);
  const file = files.find((each) => each.path === path);
  if (!file) throw new Error(t("This change is no longer kept."));
  return file;
}

function isBinary(version: Content | null): boolean {
  return version?.text === null && !version.base64;
}

function activeDiff(): vscode.TabInputTextDiff | undefined {
  const input = vscode.window.tabGroups.activeTabGroup.activeTab?.input;
  return input instanceof vscode.TabInputTextDiff ? input : undefined;
}

/** The hunk's first changed line, after its context. */
function rangeOf({ after, lines }: HunkDiff): vscode.Range {
  const line = after.start + lines.findIndex(({ side }) => side !== "both");
  return new vscode.Range(line, 0, line, 0);
}

/** The path is there for the editor to choose a language by. */
function uriOf(side: Side): vscode.Uri {
  return vscode.Uri.from({ scheme: SCHEME, path: `/${side.path}`, query: JSON.stringify(side) });
}

function sideOf(uri: vscode.Uri): Side {
  return JSON.parse(uri.query);
}
