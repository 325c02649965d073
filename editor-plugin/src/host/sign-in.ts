/** Gets a token through the bridge: in a browser, or for what the user has typed. */

import * as vscode from "vscode";
import { withoutLinks } from "../shared/text.ts";
import { t } from "../shared/words.ts";
import type { Bridge } from "./bridge.ts";

/** Nothing, if the user gives up. */
export async function obtainToken(bridge: Bridge, typed: string): Promise<string | undefined> {
  if (typed) return (await bridge.request("_remote-llm/sign_in_finish", { typed })).token;
  const { code } = await bridge.request("_remote-llm/sign_in_start", {});
  if (!code) throw new Error(t("This gateway needs a token or an invitation from your admin."));
  const title = t("Confirm the code {0} at {1}", code.user_code, code.verification_uri);
  const location = vscode.ProgressLocation.Notification;
  void vscode.env.openExternal(vscode.Uri.parse(code.verification_uri_complete, true));
  return vscode.window.withProgress(
    { location, title: withoutLinks(title), cancellable: true },
    (_, cancel) =>
      new Promise((resolve, reject) => {
        cancel.onCancellationRequested(() => resolve(undefined));
        const finished = bridge.request("_remote-llm/sign_in_finish", { code });
        finished.then(({ token }) => resolve(token), reject);
      }),
  );
}
