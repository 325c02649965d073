/** The version of its file that each buffer was typed over. It is recorded on disk while the buffer
 * is unsaved, because nothing else tells it once the editor restores the buffer in a new window. */

import type * as vscode from "vscode";
import { digest, Shelf } from "./shelf.ts";

export interface Base {
  text: string;
  /** What the undo history said of the file while the disk had that text. */
  history: string;
  /** The last merge into the buffer: the digest of the buffer before it, and the base then. */
  merge?: { typed: string; base: Base };
}

export class Bases {
  private readonly shelf: Shelf<Base>;
  private readonly known = new WeakMap<vscode.TextDocument, Base>();
  private readonly recorded = new WeakMap<vscode.TextDocument, Base>();

  constructor(storage: string) {
    this.shelf = new Shelf(storage, "bases");
  }

  get(document: vscode.TextDocument): Base | undefined {
    return this.known.get(document);
  }

  /** The record for a buffer that opened with `text`, which is not what its file has. */
  async restore(document: vscode.TextDocument, text: string): Promise<Base | undefined> {
    const record = await this.shelf.get(document.uri.fsPath);
    if (!record) return undefined;
    this.recorded.set(document, record);
    // The editor backs a buffer up a moment after it changes, so the last merge may be missing.
    return record.merge?.typed === digest(text) ? record.merge.base : record;
  }

  async setUnsaved(document: vscode.TextDocument, base: Base): Promise<void> {
    this.known.set(document, base);
    if (this.recorded.get(document) === base) return;
    await this.shelf.set(document.uri.fsPath, base);
    this.recorded.set(document, base);
  }

  /** Only a record that this buffer used is removed. Another window may have unsaved text. */
  async setSaved(document: vscode.TextDocument, base: Base): Promise<void> {
    this.known.set(document, base);
    if (this.recorded.delete(document)) await this.shelf.set(document.uri.fsPath, null);
  }

  /** For a buffer that may or may not be unsaved. */
  set(document: vscode.TextDocument, base: Base): void {
    this.known.set(document, base);
  }
}
