/** Tells the user how things stand while they are not looking at the chat. */

import { setTimeout } from "node:timers/promises";
import * as vscode from "vscode";
import { forEditor } from "../shared/failures.ts";
import { t } from "../shared/words.ts";
import type { Chat } from "./chat.ts";
import { inform, warn } from "./notifications.ts";
import type { Parts } from "./parts.ts";
import type { Views } from "./views.ts";

/** Opens a chat that waits for an answer, or else the one that is shown. */
const ATTEND_COMMAND = "remoteLlm.attend";
const GRACE_MILLISECONDS = 1500;

export function watchForAttention(parts: Parts, views: Views): vscode.Disposable {
  const { chats } = parts;
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right);
  item.name = "Remote LLM";
  item.command = ATTEND_COMMAND;
  const draw = () => {
    const [icon, tooltip] = describe(parts);
    if (item.tooltip === tooltip) return;
    item.text = `$(${icon}) Remote LLM`;
    item.tooltip = tooltip;
  };
  draw();
  item.show();

  const isInSight = (chat: Chat) => chat === chats.current && views.isVisible;
  const open = async (chat: Chat | undefined) => {
    if (chat?.id) chats.openPast(chat.id, chat.folder);
    await views.focus();
  };
  return vscode.Disposable.from(
    item,
    chats.onChanged(draw),
    vscode.commands.registerCommand(ATTEND_COMMAND, () =>
      open(chats.all.findLast((chat) => chat.questions.size > 0)),
    ),
    chats.onQuestion(async (chat) => {
      // After a reload the view takes a moment to appear, and another client may answer first.
      await setTimeout(GRACE_MILLISECONDS);
      if (!chats.all.includes(chat) || chat.questions.size === 0 || isInSight(chat)) return;
      const text = t("“{0}” is waiting for your answer.", chat.title);
      if (await inform(text, t("Open"))) await open(chat);
    }),
    chats.onFinished(async ({ chat, failure }) => {
      if (isInSight(chat)) return;
      const told = failure
        ? warn(t("“{0}” has failed: {1}", chat.title, forEditor(failure).message), t("Open"))
        : inform(t("“{0}” has finished.", chat.title), t("Open"));
      if (await told) await open(chat);
    }),
  );
}

function describe({ account, chats }: Parts): [icon: string, tooltip: string] {
  const { phase } = account.state;
  const connection = chats.current?.connection;
  if (phase === "signedOut") return ["sign-in", t("Sign in")];
  if (phase === "broken" || connection === "closed")
    return ["debug-disconnect", t("Not connected")];
  if (connection === "offline") return ["debug-disconnect", t("Reconnecting…")];
  if (connection !== "online") return ["ellipsis", t("Connecting…")];
  if (chats.all.some((chat) => chat.questions.size > 0)) {
    return ["bell-dot", t("The agent is waiting for your answer.")];
  }
  if (chats.all.some((chat) => chat.busy)) return ["loading~spin", t("Working…")];
  return ["comment-discussion", t("Connected")];
}
