/** Keeps unsaved text and the disk from overwriting each other. The bridge knows only the disk.
 *
 * An event only says when to look. What is done follows from the buffer, its recorded base, the
 * file and the undo history, so the order of events does not matter. */

import { existsSync } from "node:fs";
import { utimes } from "node:fs/promises";
import * as vscode from "vscode";
import { failureOf } from "../shared/rpc.ts";
import { hasMarkers } from "../shared/text.ts";
import { t } from "../shared/words.ts";
import { type Base, Bases } from "./bases.ts";
import { onDisk, replaceText, textOf, unsavedDocuments } from "./documents.ts";
import { complain, warn } from "./notifications.ts";
import type { Orphans } from "./orphans.ts";
import type { Project } from "./project.ts";
import type { Projects } from "./projects.ts";
import { digest } from "./shelf.ts";

/** A key that is pressed during a merge makes its result stale, and it is made again. */
const MERGE_ATTEMPTS = 20;

export class Buffers {
  private readonly bases: Bases;
  /** Unsaved buffers that have been looked at, so that a further key costs nothing. */
  private readonly typedIn = new WeakSet<vscode.TextDocument>();
  private work: Promise<void> = Promise.resolve();
  private readonly watchers: vscode.Disposable;

  constructor(
    storage: string,
    private readonly projects: Projects,
    private readonly orphans: Orphans,
  ) {
    const { workspace } = vscode;
    const lookAtAll = () => {
      for (const document of workspace.textDocuments) void this.look(document);
    };
    this.bases = new Bases(storage);
    this.watchers = vscode.Disposable.from(
      projects.onChanged(lookAtAll),
      workspace.onDidOpenTextDocument((document) => this.look(document)),
      workspace.onDidChangeTextDocument(({ document }) => {
        if (!document.isDirty || !this.typedIn.has(document)) void this.look(document);
      }),
      workspace.onWillSaveTextDocument((event) => event.waitUntil(this.beforeSave(event.document))),
      workspace.onDidSaveTextDocument((document) => this.afterSave(document)),
    );
    lookAtAll();
  }

  /** So that the agent sees what the user sees. A buffer in conflict stops that, and is not saved. */
  async saveForPrompt(project: Project): Promise<void> {
    const documents = await this.unsavedIn(project);
    const conflict = documents.map((document) => this.conflictIn(document)).find(Boolean);
    if (conflict) throw new Error(conflict);
    for (const document of documents) await save(document);
  }

  /** So that a decision on these files sees what the user sees, apart from buffers in conflict. */
  async saveForDecision(project: Project, paths: string[]): Promise<void> {
    for (const document of await this.unsavedIn(project)) {
      const isMeant = paths.includes(project.pathOf(document.uri) ?? "");
      if (isMeant && !this.conflictIn(document)) await save(document);
    }
  }

  dispose(): void {
    this.watchers.dispose();
  }

  /** Each has all that the turns so far have written to its file. */
  private async unsavedIn(project: Project): Promise<vscode.TextDocument[]> {
    const documents = (await unsavedDocuments()).filter(({ uri }) => project.pathOf(uri) !== null);
    if (documents.length > 0) await project.refresh();
    await Promise.all(documents.map((document) => this.look(document)));
    return documents;
  }

  private conflictIn(document: vscode.TextDocument): string | null {
    const name = vscode.workspace.asRelativePath(document.uri);
    if (this.orphans.has(document)) {
      return t("{0} is gone, but has unsaved text. Decide on that first.", name);
    }
    const isMarked = hasMarkers(textOf(document)) && !hasMarkers(this.bases.get(document)?.text);
    return isMarked
      ? t("{0} has conflict markers. Settle them, or save it as it is, and send again.", name)
      : null;
  }

  /** The editor refuses to save over a file that is newer than its buffer, and has no call to say
   * that the buffer has caught up. Dating the file back does; the save then dates it anew. */
  private async beforeSave(document: vscode.TextDocument): Promise<void> {
    const isAbreast = async () => (await onDisk(document)) === this.bases.get(document)?.text;
    const project = this.projects.holding(document.uri);
    if (project && !(await isAbreast())) await project.refresh();
    await this.look(document);
    if (this.bases.get(document)?.merge && (await isAbreast())) {
      await utimes(document.uri.fsPath, new Date(), new Date(1000));
    }
  }

  /** A key may have been pressed during the save, or a turn may have written since. */
  private afterSave(document: vscode.TextDocument): Promise<void> {
    if (document.uri.scheme !== "file") return this.work;
    const saved = document.isDirty ? null : textOf(document);
    const history = this.bases.get(document)?.history ?? "";
    return this.inOrder(async () => {
      const text = saved ?? (await onDisk(document)) ?? "";
      await this.bases.setSaved(document, { text, history });
      await this.bringAbreast(document, text, true);
    });
  }

  private look(document: vscode.TextDocument): Promise<void> {
    if (document.uri.scheme !== "file") return this.work;
    const [text, isClean] = [textOf(document), !document.isDirty];
    return this.inOrder(() => this.bringAbreast(document, text, isClean));
  }

  private inOrder(step: () => Promise<void>): Promise<void> {
    this.work = this.work.then(step).catch((error) => complain(failureOf(error)));
    return this.work;
  }

  /** `seen` is a text that the buffer has had. `isDirty` can be believed only when it is true: it
   * lags behind the first key, and behind a buffer that is restored. */
  private async bringAbreast(document: vscode.TextDocument, seen: string, wasClean: boolean) {
    if (document.isClosed) return;
    const project = this.projects.holding(document.uri);
    // In this order, the disk has all that the history tells of.
    const history = project?.historyOf(document.uri);
    const disk = await onDisk(document);
    const known = this.bases.get(document);
    const found = { text: disk ?? "", history: history ?? "" };
    const isAsOnDisk = seen === disk;
    let base = known ?? (isAsOnDisk ? found : await this.bases.restore(document, seen)) ?? found;
    // The editor has reloaded the file, and a key has followed at once.
    if (wasClean && isAsOnDisk) base = found;
    if (base.text === disk && history !== undefined && history !== base.history) {
      base = { ...base, history };
    }
    if (!document.isDirty) {
      this.typedIn.delete(document);
      this.orphans.forget(document);
      if (wasClean && isAsOnDisk) return this.bases.setSaved(document, found);
      return this.bases.set(document, base);
    }
    this.typedIn.add(document);
    await this.bases.setUnsaved(document, base);

    // What another program wrote is left to the editor, which asks before it saves over that.
    const isOvertaken = project && history !== base.history;
    if (isOvertaken && !existsSync(document.uri.fsPath)) {
      return this.orphans.note(document, project, base.text);
    }
    this.orphans.forget(document);
    if (isOvertaken && disk !== null) await this.merge(document, project, base, found);
  }

  private async merge(document: vscode.TextDocument, project: Project, base: Base, found: Base) {
    for (let attempt = 0; attempt < MERGE_ATTEMPTS; attempt++) {
      const { version } = document;
      const sides = { base: base.text, mine: textOf(document), theirs: found.text };
      const { text, clean } = await project.bridge.request("_remote-llm/merge", sides);
      if (document.version !== version || !(await replaceText(document, text))) continue;
      const merge = { typed: digest(sides.mine), base: { text: base.text, history: base.history } };
      if (!clean) void reportOverlap(document);
      return this.bases.setUnsaved(document, { ...found, merge });
    }
    // The next key tries again.
    this.typedIn.delete(document);
  }
}

async function save(document: vscode.TextDocument): Promise<void> {
  if ((await document.save()) || !document.isDirty) return;
  const name = vscode.workspace.asRelativePath(document.uri);
  throw new Error(t("{0} could not be saved. Save or revert it, then try again.", name));
}

async function reportOverlap(document: vscode.TextDocument): Promise<void> {
  const name = vscode.workspace.asRelativePath(document.uri);
  const text = t("You and the agent changed the same lines of {0}. The editor shows both.", name);
  if (await warn(text, t("Open"))) await vscode.window.showTextDocument(document);
}
