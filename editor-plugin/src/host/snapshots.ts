/** Texts that are no files, such as a command's output, in editors that cannot change them. */

import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import * as vscode from "vscode";
import type { FileDiff } from "../shared/contract.ts";
import { t } from "../shared/words.ts";
import { inform } from "./notifications.ts";

const SCHEME = "remote-llm-text";
const MAX_KEPT = 40;

export class Snapshots {
  private readonly texts = new Map<string, string>();
  private readonly provider = vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
    provideTextDocumentContent: ({ query }) =>
      this.texts.get(query) ?? t("This text is no longer kept."),
  });

  /** The editor chooses a language by `name`. */
  async show(name: string, text: string): Promise<void> {
    await vscode.window.showTextDocument(this.keep(name, text));
  }

  async showSoFar({ path, before, after }: FileDiff): Promise<void> {
    if ((!before && !after) || before?.text === null || after?.text === null) {
      return void inform(t("{0} is not a text file, or is too large to show.", path));
    }
    const sides = [before, after].map((side) => this.keep(path, side?.text ?? ""));
    await vscode.commands.executeCommand("vscode.diff", ...sides, t("{0}: so far", basename(path)));
  }

  dispose(): void {
    this.provider.dispose();
  }

  private keep(name: string, text: string): vscode.Uri {
    const query = randomUUID();
    this.texts.set(query, text);
    for (const old of [...this.texts.keys()].slice(0, -MAX_KEPT)) this.texts.delete(old);
    return vscode.Uri.from({ scheme: SCHEME, path: `/${name}`, query });
  }
}
