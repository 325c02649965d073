/** The window's open chats: the one that is shown, and those that still have work to do. */

import * as vscode from "vscode";
import type { Failure } from "../shared/contract.ts";
import type { PastChat } from "../shared/messages.ts";
import { t } from "../shared/words.ts";
import type { Account } from "./account.ts";
import type { Bridge } from "./bridge.ts";
import type { Buffers } from "./buffers.ts";
import { Chat, type Wishes } from "./chat.ts";
import type { Memory, SavedChat } from "./memory.ts";
import { Project } from "./project.ts";

export class Chats {
  current: Chat | null = null;

  private readonly changed = new vscode.EventEmitter<void>();
  readonly onChanged = this.changed.event;
  private readonly asked = new vscode.EventEmitter<Chat>();
  readonly onQuestion = this.asked.event;
  private readonly finished = new vscode.EventEmitter<{ chat: Chat; failure: Failure | null }>();
  /** A chat has run its last prompt, or a failure has stopped it. */
  readonly onFinished = this.finished.event;
  private background: Chat[] = [];
  private bridge: Bridge | null = null;
  private readonly watchers: vscode.Disposable;

  constructor(
    private readonly account: Account,
    private readonly buffers: Buffers,
    private readonly memory: Memory,
  ) {
    this.watchers = vscode.Disposable.from(
      account.onChanged(() => this.restore()),
      vscode.window.onDidChangeActiveTextEditor(() => this.followEditorIfUnused()),
      vscode.workspace.onDidChangeWorkspaceFolders(() => this.followFolders()),
    );
  }

  get all(): Chat[] {
    return this.current ? [...this.background, this.current] : [];
  }

  /** The chat that is shown, for a command that needs one. */
  get shown(): Chat {
    if (!this.current) throw new Error(t("Open the chat and sign in first."));
    return this.current;
  }

  /** The project of the chat that is shown, for a command that needs one. */
  get project(): Project {
    if (!this.shown.project) throw new Error(t("Open a folder first."));
    return this.shown.project;
  }

  startNew(folder = activeFolder() ?? this.current?.folder ?? firstFolder()): void {
    this.show(this.open(folder, null));
  }

  openPast(id: string, folder = this.shown.folder): void {
    this.show(this.all.find((chat) => chat.id === id) ?? this.open(folder, id));
  }

  /** Its turn is cancelled, and its changes stay. */
  async delete(id: string): Promise<void> {
    try {
      await this.bridge?.request("session/delete", { sessionId: id });
    } finally {
      // The bridge closes the chat also if the gateway refuses.
      if (this.current?.id === id) this.startNew(this.current.folder);
      for (const chat of this.background) if (chat.id === id) chat.close();
      this.background = this.background.filter((chat) => chat.id !== id);
      this.update();
    }
  }

  show(chat: Chat | null): void {
    if (!chat) return;
    this.background = this.all.filter((other) => other !== chat);
    this.current = chat;
    this.update();
  }

  /** Also for a folder whose chats have all been closed. */
  async projectAt(cwd: string): Promise<Project> {
    const open = this.all.find(({ project }) => project?.cwd === cwd)?.project;
    if (open) return open;
    if (!this.bridge) throw new Error(t("Open the chat and sign in first."));
    return (await Project.open(this.bridge, cwd))[0];
  }

  async past(): Promise<PastChat[]> {
    const listed = await this.bridge?.request("session/list", this.shown.place);
    return (listed?.sessions ?? []).map(({ sessionId, title, updatedAt, _meta }) => ({
      id: sessionId,
      title: title || t("Untitled chat"),
      updatedAt: updatedAt ?? "",
      running: Boolean((_meta?.["remote-llm"] as { running?: unknown } | undefined)?.running),
    }));
  }

  /** Takes effect in this chat, and is what later chats start with. */
  async setOption(id: string, value: string): Promise<void> {
    await this.shown.setOption(id, value);
    if (["model", "mode", "effort"].includes(id)) {
      this.memory.set("wishes", { ...this.memory.get("wishes"), [id]: value } as Wishes);
    }
  }

  dispose(): void {
    this.watchers.dispose();
    // What fails as the window closes is not to be remembered.
    this.bridge = null;
  }

  /** Opens on a new bridge what was open on the last, in this window or before its reload. */
  private restore(): void {
    this.bridge = this.account.bridge;
    this.current = null;
    this.background = [];
    if (this.bridge) {
      const saved = this.memory.get("chats");
      const chats = saved.flatMap((each) => this.reopen(each) ?? []);
      this.current = chats.pop() ?? this.open(activeFolder() ?? firstFolder(), null);
      this.background = chats;
    }
    this.update();
  }

  private reopen({ folder: uri, id, outbox }: SavedChat): Chat | null {
    const folder = vscode.workspace.workspaceFolders?.find((each) => String(each.uri) === uri);
    if (!folder && (uri || firstFolder())) return null;
    const chat = this.open(folder, id);
    chat?.outbox.restore(outbox);
    return chat;
  }

  private open(folder: vscode.WorkspaceFolder | undefined, id: string | null): Chat | null {
    const { bridge, buffers } = this;
    if (!bridge) return null;
    // A chat of an earlier bridge may still be winding up.
    const ifCurrent = (action: () => unknown) => () => void (bridge === this.bridge && action());
    const chat = new Chat(
      {
        bridge,
        buffers,
        onChanged: ifCurrent(() => this.update()),
        onQuestion: (chat) => this.asked.fire(chat),
        onFinished: (chat, failure) => this.finished.fire({ chat, failure }),
        onUnauthorized: ifCurrent(() => this.account.connect()),
      },
      folder,
      id,
    );
    queueMicrotask(() => chat.open(this.memory.get("wishes")));
    return chat;
  }

  /** A chat stays in its folder once it has begun. */
  private followEditorIfUnused(): void {
    const folder = activeFolder();
    const chat = this.current;
    if (folder && chat?.isUnused && !isSame(folder, chat.folder)) {
      this.startNew(folder);
    }
  }

  private followFolders(): void {
    const folders = vscode.workspace.workspaceFolders ?? [undefined];
    if (this.current && !folders.some((folder) => isSame(folder, this.current?.folder))) {
      this.startNew(activeFolder() ?? firstFolder());
    }
  }

  private update(): void {
    for (const chat of this.background.filter((chat) => chat.isDone)) chat.close();
    this.background = this.background.filter((chat) => !chat.isDone);
    if (this.current) {
      const saved = this.all.map(({ folder, id, outbox }) => {
        return { folder: folder ? String(folder.uri) : null, id, outbox: outbox.save() };
      });
      this.memory.set("chats", saved);
    }
    this.changed.fire();
  }
}

function activeFolder(): vscode.WorkspaceFolder | undefined {
  const uri = vscode.window.activeTextEditor?.document.uri;
  return uri?.scheme === "file" ? vscode.workspace.getWorkspaceFolder(uri) : undefined;
}

function firstFolder(): vscode.WorkspaceFolder | undefined {
  return vscode.workspace.workspaceFolders?.[0];
}

function isSame(one?: vscode.WorkspaceFolder, other?: vscode.WorkspaceFolder): boolean {
  return String(one?.uri) === String(other?.uri);
}
