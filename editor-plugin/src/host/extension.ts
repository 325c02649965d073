import * as vscode from "vscode";
import { setLanguage, setTimeZone } from "../shared/words.ts";
import { Account, settings, wantsReview } from "./account.ts";
import { actionsFor } from "./actions.ts";
import { watchForAttention } from "./attention.ts";
import { Buffers } from "./buffers.ts";
import { Chats } from "./chats.ts";
import { registerCommands } from "./commands.ts";
import { Context } from "./context.ts";
import { Diffs, SCHEME } from "./diffs.ts";
import { Drafts } from "./drafts.ts";
import { Memory } from "./memory.ts";
import { Orphans } from "./orphans.ts";
import type { Parts } from "./parts.ts";
import { Personal } from "./personal.ts";
import { Projects } from "./projects.ts";
import { Review } from "./review.ts";
import { Shelf } from "./shelf.ts";
import { shellOptions } from "./shell.ts";
import { Snapshots } from "./snapshots.ts";
import type { Source } from "./surface.ts";
import { Timeline } from "./timeline.ts";
import { Views } from "./views.ts";

export function activate(extension: vscode.ExtensionContext): void {
  chooseLanguage();
  const memory = new Memory(extension.workspaceState);
  setTimeZone(memory.get("timeZone"));
  const storage = extension.globalStorageUri.fsPath;
  const projects = new Projects();
  const orphans = new Orphans();
  const buffers = new Buffers(storage, projects, orphans);
  const account = new Account(extension);
  const withdrawn = new Shelf<true>(storage, "withdrawn");
  const chats = new Chats(account, { buffers, projects, withdrawn }, memory);
  const context = new Context(chats);
  const review = new Review(buffers, memory);
  const diffs = new Diffs(projects, review);
  const drafts = new Drafts(storage, memory);
  const personal = new Personal(account);
  const snapshots = new Snapshots();
  const timeline = new Timeline(chats, buffers);
  const parts = {
    account,
    chats,
    context,
    diffs,
    drafts,
    orphans,
    personal,
    review,
    snapshots,
    timeline,
  };
  const views = new Views(extension.extensionUri, sourceOf(parts, memory), memory);

  extension.subscriptions.push(
    ...[buffers, orphans, projects, account, chats, context, snapshots, views],
    registerCommands(parts, views),
    watchForAttention(parts, views),
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, diffs),
    vscode.languages.registerCodeLensProvider({ scheme: SCHEME }, diffs),
    vscode.window.registerTerminalProfileProvider("remoteLlm.shell", {
      provideTerminalProfile: () => new vscode.TerminalProfile(shellOptions(chats)),
    }),
    vscode.workspace.onDidChangeConfiguration((event) => {
      if (!event.affectsConfiguration("remoteLlm.language")) return;
      chooseLanguage();
      views.reload();
    }),
  );
  void account.connect();
}

function sourceOf(parts: Parts, memory: Memory): Source {
  const { account, chats, context, orphans, personal, review } = parts;
  return {
    actions: actionsFor(parts),
    state: () => ({
      account: account.state,
      chat: chats.current && {
        ...chats.current.state(),
        kept: review.keptFiles(chats.current.project),
        orphans: orphans.in(chats.current.project),
      },
      editor: context.state,
      severalFolders: (vscode.workspace.workspaceFolders?.length ?? 0) > 1,
      review: wantsReview(),
      listing: chats.listing,
      personal: personal.offer,
    }),
    items: () => (chats.current?.isLoaded ? chats.current.transcript.items : []),
    noteTimeZone(name) {
      setTimeZone(name);
      memory.set("timeZone", name);
    },
    onChanged: (listener) =>
      vscode.Disposable.from(
        ...[chats, context, orphans, personal, review].map((part) => part.onChanged(listener)),
        vscode.workspace.onDidChangeConfiguration(() => listener()),
      ),
  };
}

function chooseLanguage(): void {
  const chosen = settings().get("language", "auto");
  setLanguage(chosen === "auto" ? vscode.env.language : chosen);
}
