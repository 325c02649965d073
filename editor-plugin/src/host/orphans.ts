/** Buffers with unsaved text whose file a turn has deleted or moved. Saving one would make the file
 * again, so it waits for the user. */

import { posix } from "node:path";
import * as vscode from "vscode";
import type { Orphan, Rescue } from "../shared/messages.ts";
import { t } from "../shared/words.ts";
import { onDisk, replaceText, textOf } from "./documents.ts";
import type { Project } from "./project.ts";

type Entry = Orphan & { project: Project; base: string };

export class Orphans {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onChanged = this.changed.event;
  private readonly entries = new Map<vscode.TextDocument, Entry>();
  private readonly watcher = vscode.workspace.onDidCloseTextDocument((it) => this.forget(it));

  in(project: Project | null): Orphan[] {
    const entries = [...this.entries].filter(([{ uri }]) => project?.pathOf(uri));
    return entries.map(([, { path, movedTo }]) => ({ path, movedTo }));
  }

  has(document: vscode.TextDocument): boolean {
    return this.entries.has(document);
  }

  async note(document: vscode.TextDocument, project: Project, base: string): Promise<void> {
    const path = project.pathOf(document.uri) ?? "";
    const movedTo = await newPlace(project, path, base, document.encoding);
    this.entries.set(document, { path, movedTo, project, base });
    this.changed.fire();
  }

  forget(document: vscode.TextDocument): void {
    if (this.entries.delete(document)) this.changed.fire();
  }

  async rescue(project: Project, path: string, how: Rescue): Promise<void> {
    const found = [...this.entries].find(([{ uri }]) => project.pathOf(uri) === path);
    if (!found) return;
    const [document, entry] = found;
    if (how === "keep") return void (await document.save());
    const moved = how === "move" ? await moveText(document, entry) : null;
    await vscode.window.showTextDocument(document);
    // The command takes the active editor, whichever that is.
    if (vscode.window.activeTextEditor?.document !== document) return;
    await vscode.commands.executeCommand("workbench.action.revertAndCloseActiveEditor");
    this.forget(document);
    if (moved) await vscode.window.showTextDocument(moved);
  }

  dispose(): void {
    this.watcher.dispose();
  }
}

/** A file that the same turn added with the same text, or else the only one with the same name. */
async function newPlace(project: Project, path: string, text: string, encoding: string) {
  const report = project.reports.findLast(({ files }) => files.some((file) => file.path === path));
  const removed = report?.files.find((file) => file.path === path)?.removed;
  const added = report?.files.filter((it) => it.kind === "added" && it.status === "applied") ?? [];
  for (const file of added.filter((file) => file.added === removed)) {
    if ((await onDisk({ uri: project.uriOf(file.path), encoding })) === text) return file.path;
  }
  const namesakes = added.filter((file) => posix.basename(file.path) === posix.basename(path));
  return namesakes.length === 1 ? (namesakes[0]?.path ?? null) : null;
}

async function moveText(from: vscode.TextDocument, { project, base, movedTo }: Entry) {
  const to = await vscode.workspace.openTextDocument(project.uriOf(movedTo ?? ""));
  const versions = () => `${from.version} ${to.version}`;
  const before = versions();
  const sides = { base, mine: textOf(from), theirs: textOf(to) };
  const { text } = await project.bridge.request("_remote-llm/merge", sides);
  if (versions() === before && (await replaceText(to, text))) return to;
  throw new Error(t("The text changed meanwhile. Try again."));
}
