/** The commands of the palette, the menus and the keys. */

import * as vscode from "vscode";
import { outcome } from "../shared/choices.ts";
import type { FileReport } from "../shared/contract.ts";
import type { About } from "../shared/messages.ts";
import { failureOf } from "../shared/rpc.ts";
import { withoutIcons } from "../shared/text.ts";
import { compact, dollars, moment, t } from "../shared/words.ts";
import { configuredGateway } from "./account.ts";
import { CHOOSE_COMMAND } from "./diffs.ts";
import { ask, complain, inform } from "./notifications.ts";
import type { Parts } from "./parts.ts";
import { shellOptions } from "./shell.ts";
import type { Views } from "./views.ts";

export function registerCommands(parts: Parts, views: Views): vscode.Disposable {
  const { account, chats, context, diffs, personal, review, timeline } = parts;
  const edit = (prompt?: string) => prompt && views.focus(prompt);
  const commands: Record<string, (...values: never[]) => unknown> = {
    "remoteLlm.openChat": () => views.focus(),
    "remoteLlm.openInTab": () => views.openTab(),
    "remoteLlm.moveChat": () => views.move(),
    "remoteLlm.newChat": () => {
      chats.startNew();
      return views.focus();
    },
    "remoteLlm.history": () => chooseChat(parts, views),
    "remoteLlm.deleteChat": () => deleteChat(parts),
    "remoteLlm.stop": () => chats.shown.stop(),
    "remoteLlm.mention": (uri?: vscode.Uri) => views.focus(context.mention(uri)),
    "remoteLlm.showChanges": () => chooseChange(parts),
    "remoteLlm.undoTurn": () => review.undoLastTurn(chats.project, chats.shown),
    "remoteLlm.applyChanges": () => review.apply(chats.project, chats.shown),
    "remoteLlm.rewind": async (about?: About) => edit(await timeline.rewind(about?.turn)),
    "remoteLlm.undoRewind": () => timeline.undoRewind(),
    "remoteLlm.fork": async (about?: About) => edit(await timeline.fork(about?.turn)),
    "remoteLlm.retry": (about?: About) => timeline.retry(about?.turn, about?.typed),
    "remoteLlm.shell": () => vscode.window.createTerminal(shellOptions(chats)).show(),
    "remoteLlm.sendSetup": () => Promise.all([personal.look(true), views.focus()]),
    "remoteLlm.keepHunk": () => diffs.chooseAtCursor(true),
    "remoteLlm.revertHunk": () => diffs.chooseAtCursor(false),
    [CHOOSE_COMMAND]: diffs.click.bind(diffs),
    "remoteLlm.setToken": () => askForToken(parts),
    "remoteLlm.showModel": () => showModel(parts),
    "remoteLlm.signOut": () => account.switchTo(null),
  };
  const registered = Object.entries(commands).map(([name, command]) =>
    vscode.commands.registerCommand(name, async (...values: never[]) => {
      try {
        await command(...values);
      } catch (error) {
        complain(failureOf(error));
      }
    }),
  );
  return vscode.Disposable.from(...registered);
}

async function askForToken({ account }: Parts): Promise<void> {
  const input = (options: vscode.InputBoxOptions) =>
    vscode.window.showInputBox({ ignoreFocusOut: true, ...options });
  const gateway = await input({ prompt: t("Gateway address"), value: configuredGateway() });
  if (!gateway) return;
  const placeHolder = t("Leave it empty to sign in with your browser");
  const token = await input({
    prompt: t("Your token for {0}", gateway),
    placeHolder,
    password: true,
  });
  if (token === undefined) return;
  const failure = await account.signIn(gateway, token);
  if (failure) complain(failure);
  else void inform(t("Signed in to {0}.", gateway));
}

async function showModel({ account, chats }: Parts): Promise<void> {
  const chat = chats.shown;
  const status = await account.bridge?.request("_remote-llm/status", {});
  if (status?.failure) complain(status.failure);
  if (!status?.me) return;
  await chat.followStatus(status);
  const { name, pinnedModel, tokenLimit, tokensUsed, costLimit, costUsed, resetAt } = status.me;
  const model = pinnedModel
    ? t("Your admin has pinned the model {0}.", pinnedModel)
    : t("No model is pinned; this chat uses {0}.", chat.valueOf("model"));
  const used = compact(tokensUsed);
  const until = moment(resetAt);
  const limits = [
    costLimit !== null &&
      t("{0} of {1} used until {2}.", dollars(costUsed), dollars(costLimit), until),
    tokenLimit !== null && t("{0} of {1} tokens used until {2}.", used, compact(tokenLimit), until),
  ];
  const usage = limits.filter(Boolean).join(" ") || t("{0} tokens used, with no limit.", used);
  void inform(`${name}: ${model} ${usage}`);
}

async function chooseChat(parts: Parts, views: Views): Promise<void> {
  const picked = await pickChat(parts, t("This project's chats, the terminal's too"));
  if (!picked) return;
  parts.chats.openPast(picked.id);
  await views.focus();
}

async function deleteChat(parts: Parts): Promise<void> {
  const picked = await pickChat(parts, t("The chat to delete"));
  if (!picked) return;
  const detail = t("Its transcript is removed from the server. Its changes to your files stay.");
  if (await ask(t("Delete “{0}”?", picked.title), detail, t("Delete"))) {
    await parts.chats.delete(picked.id);
  }
}

async function pickChat(
  { chats }: Parts,
  placeHolder: string,
): Promise<{ id: string; title: string } | undefined> {
  const rows = (await chats.past()).map(({ id, title, running, updatedAt }) => ({
    id,
    title,
    label: withoutIcons(title),
    description: running ? t("running") : moment(updatedAt),
  }));
  if (rows.length === 0) return void inform(t("This project has no chats yet."));
  return vscode.window.showQuickPick(rows, { placeHolder });
}

async function chooseChange({ chats, diffs, review, snapshots }: Parts): Promise<void> {
  const { project, shown } = chats;
  const row = (file: FileReport, state: string, open: () => Promise<void>) => ({
    open,
    label: withoutIcons(file.path),
    description: `+${file.added} −${file.removed} ${state}`,
  });
  await shown.soFar.look();
  const soFar = shown.soFar.files.map((it) => row(it, t("so far"), () => snapshots.showSoFar(it)));
  const recent = (await review.recent(project, shown)).map(({ number, file }) =>
    row(file, outcome(file.status, file, false), () => diffs.open(project, number, file.path)),
  );
  const rows = [...soFar, ...recent];
  if (rows.length === 0) return void inform(t("This chat has not changed a file yet."));
  const picked = rows.length === 1 ? rows[0] : await vscode.window.showQuickPick(rows);
  await picked?.open();
}
