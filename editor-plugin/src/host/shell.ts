/** A terminal in the sandbox of the chat that is shown. */

import * as vscode from "vscode";
import { t } from "../shared/words.ts";
import { wantsReview } from "./account.ts";
import type { Chats } from "./chats.ts";

export function shellOptions({ project, shown }: Chats): vscode.TerminalOptions {
  if (!shown.session) throw new Error(t("The chat is not connected yet."));
  return {
    name: t("Sandbox"),
    iconPath: new vscode.ThemeIcon("remote"),
    shellPath: project.bridge.program,
    shellArgs: ["shell", "--in", shown.session, ...(wantsReview() ? ["--review"] : [])],
    cwd: project.cwd,
    env: project.bridge.env,
    strictEnv: true,
    // The editor would store the environment, with the token in it, to restore the terminal.
    isTransient: true,
  };
}
