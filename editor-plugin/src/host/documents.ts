/** The text of a buffer and of its file, in one form so that they can be compared. */

import { readFile } from "node:fs/promises";
import * as vscode from "vscode";

type File = Pick<vscode.TextDocument, "uri" | "encoding">;

export function textOf(document: vscode.TextDocument): string {
  return withNewlines(document.getText());
}

/** In the buffer's encoding. Nothing if the file is gone or is not text. */
export async function onDisk({ uri, encoding }: File): Promise<string | null> {
  try {
    return withNewlines(await vscode.workspace.decode(await readFile(uri.fsPath), { encoding }));
  } catch {
    return null;
  }
}

/** The editor gives the text the buffer's line endings. It refuses if the buffer has changed. */
export function replaceText(document: vscode.TextDocument, text: string): Thenable<boolean> {
  const edit = new vscode.WorkspaceEdit();
  edit.replace(document.uri, new vscode.Range(0, 0, document.lineCount, 0), text);
  return vscode.workspace.applyEdit(edit);
}

/** After a reload, a tab may have unsaved text before the editor has made a document of it. */
export async function unsavedDocuments(): Promise<vscode.TextDocument[]> {
  for (const { isDirty, input } of vscode.window.tabGroups.all.flatMap((group) => group.tabs)) {
    const isFile = input instanceof vscode.TabInputText && input.uri.scheme === "file";
    if (isDirty && isFile) await vscode.workspace.openTextDocument(input.uri).then(null, () => {});
  }
  return vscode.workspace.textDocuments.filter((document) => document.isDirty);
}

function withNewlines(text: string): string {
  return text.replace(/\r\n?/g, "\n");
}
