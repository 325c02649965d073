/** The editor's notifications, for text that may hold an agent's words. */

import * as vscode from "vscode";
import type { Failure } from "../shared/contract.ts";
import { forEditor } from "../shared/failures.ts";
import { withoutLinks } from "../shared/text.ts";

export function inform(text: string, ...buttons: string[]): Thenable<string | undefined> {
  return vscode.window.showInformationMessage(withoutLinks(text), ...buttons);
}

export function warn(text: string, ...buttons: string[]): Thenable<string | undefined> {
  return vscode.window.showWarningMessage(withoutLinks(text), ...buttons);
}

export function complain(failure: Failure): void {
  const { message, hint } = forEditor(failure);
  void vscode.window.showErrorMessage(withoutLinks(hint ? `${message} (${hint})` : message));
}

/** Gives the button that was chosen, and nothing for Cancel. */
export function ask(question: string, detail: string, ...buttons: string[]) {
  return vscode.window.showWarningMessage(question, { modal: true, detail }, ...buttons);
}
