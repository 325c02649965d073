/** The window's open chats: the one that is shown, and those that still have work to do. */

import * as vscode from "vscode";
import type { Failure } from "../shared/contract.ts";
import type { PastChat } from "../shared/messages.ts";
import { t } from "../shared/words.ts";
import type { Account } from "./account.ts";
import type { Bridge } from "./bridge.ts";
import { Chat, type Surroundings, type Wishes } from "./chat.ts";
import type { Memory, SavedChat } from "./memory.ts";
import { type Prompt, withoutFiles } from "./outbox.ts";
import type { Project } from "./project.ts";

/** How often a window that has the focus asks for the user's pin and tokens. */
const REFRESH_MILLISECONDS = 60_000;

export class Chats {
  current: Chat | null = null;
  /** Counts the times that the list of past chats may have changed. */
  listing = 0;

  private readonly changed = new vscode.EventEmitter<void>();
  readonly onChanged = this.changed.event;
  private readonly asked = new vscode.EventEmitter<Chat>();
  readonly onQuestion = this.asked.event;
  private readonly finished = new vscode.EventEmitter<{ chat: Chat; failure: Failure | null }>();
  /** A chat has run its last prompt, or a failure has stopped it. */
  readonly onFinished = this.finished.event;
  private background: Chat[] = [];
  private bridge: Bridge | null = null;
  /** A chat that opened before these have closed would get another copy, without ignored files. */
  private closings: Promise<unknown> = Promise.resolve();
  private readonly watchers: vscode.Disposable;

  constructor(
    private readonly account: Account,
    private readonly shared: Pick<Surroundings, "buffers" | "projects" | "withdrawn">,
    private readonly memory: Memory,
  ) {
    const refresh = () => vscode.window.state.focused && this.refresh();
    const timer = setInterval(refresh, REFRESH_MILLISECONDS);
    this.watchers = vscode.Disposable.from(
      { dispose: () => clearInterval(timer) },
      shared.projects.onChanged(() => {
        for (const chat of this.all) chat.followHistory();
        this.update();
      }),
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

  /** Its turn is cancelled. Its changes stay, and so do its prompts that were not sent. */
  async delete(id: string): Promise<void> {
    const chat = this.all.find((chat) => chat.id === id);
    const wasShown = chat === this.current;
    if (chat) chat.outbox.paused = true;
    let isDeleted = false;
    try {
      await this.bridge?.request("session/delete", { sessionId: id });
      isDeleted = true;
    } finally {
      // The bridge closes the chat also if the gateway refuses.
      if (chat) this.close(chat);
      const next =
        chat && (wasShown || !isDeleted) && this.open(chat.folder, isDeleted ? null : id);
      if (next && wasShown && chat === this.current) this.current = next;
      else if (next) this.background.push(next);
      this.background = this.background.filter((other) => other !== chat);
      if (chat) this.handOver(chat.outbox.waiting, chat.folder, next || this.current);
      this.listing += 1;
      this.update();
    }
  }

  /** Catches up with what the admin, a terminal or another window has changed. */
  async refresh(): Promise<void> {
    this.listing += 1;
    this.current?.project?.follow();
    try {
      const status = await this.bridge?.request("_remote-llm/status", {});
      if (status) await Promise.all(this.all.map((chat) => chat.followStatus(status)));
    } catch (error) {
      // Nobody asked for this, and the chats show the connection themselves.
      console.error("remote-llm: cannot refresh", error);
    }
  }

  show(chat: Chat | null): void {
    if (!chat) return;
    this.background = this.all.filter((other) => other !== chat);
    this.current = chat;
    this.update();
  }

  async past(): Promise<PastChat[]> {
    const { bridge, shown } = this;
    const sessions = [];
    let cursor: string | undefined;
    do {
      const page = await bridge?.request("session/list", { ...shown.place, cursor });
      sessions.push(...(page?.sessions ?? []));
      cursor = page?.nextCursor ?? undefined;
    } while (cursor);
    return sessions.map(({ sessionId, title, updatedAt, _meta }) => ({
      id: sessionId,
      title: title || t("Untitled chat"),
      updatedAt: updatedAt ?? "",
      running: Boolean((_meta?.["remote-llm"] as { running?: unknown } | undefined)?.running),
    }));
  }

  /** Takes effect in this chat, and is what later chats start with. */
  async setOption(id: string, value: string): Promise<void> {
    const chat = this.shown;
    // An effort belongs to its model, so the two are remembered together.
    const names = { mode: ["mode"], model: ["model", "effort"], effort: ["model", "effort"] }[id];
    const earlier = Object.entries(chat.options.values);
    const changed = earlier.filter(([other]) => other === id || names?.includes(other));
    chat.outbox.keepOptions(Object.fromEntries(changed));
    await chat.setOption(id, value);
    const chosen: Wishes = Object.fromEntries(names?.map((it) => [it, chat.valueOf(it)]) ?? []);
    this.memory.set("wishes", { ...this.memory.get("wishes"), ...chosen });
  }

  dispose(): void {
    this.watchers.dispose();
    // What fails as the window closes is not to be remembered.
    this.bridge = null;
  }

  /** Opens on a new bridge what was open on the last, in this window or before its reload. */
  private restore(): void {
    const { bridge, state } = this.account;
    this.bridge = bridge;
    this.shared.projects.use(bridge);
    this.current = null;
    this.background = [];
    if (state.phase === "ready") {
      this.memory.switchTo(state.user);
      const saved = this.memory.get("chats");
      const reopened = saved.map((each) => this.reopen(each));
      const chats = reopened.filter((chat) => chat !== null);
      this.current = chats.pop() ?? this.open(activeFolder() ?? firstFolder(), null);
      this.background = chats;
      const homeless = saved.filter((_, place) => !reopened[place]);
      const prompts = homeless.flatMap(({ outbox }) => outbox.waiting);
      this.current?.outbox.hold(prompts.map(withoutFiles));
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
    const { bridge } = this;
    if (!bridge) return null;
    // A chat of an earlier bridge may still be winding up.
    const ifCurrent = (action: () => unknown) => () => void (bridge === this.bridge && action());
    const chat = new Chat(
      {
        bridge,
        ...this.shared,
        onChanged: ifCurrent(() => this.update()),
        onQuestion: (chat) => this.asked.fire(chat),
        onFinished: (chat, failure) => {
          this.listing += 1;
          this.finished.fire({ chat, failure });
        },
        onUnauthorized: ifCurrent(() => this.account.connect()),
      },
      folder,
      id,
    );
    // The caller first shows it, which closes the chat that it replaces.
    queueMicrotask(() => this.closings.then(() => chat.open(this.memory.get("wishes"))));
    return chat;
  }

  private close(chat: Chat): void {
    const closed = chat.close();
    this.closings = this.closings.then(() => closed);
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

  /** The files of one folder mean nothing to a chat in another. */
  private handOver(prompts: Prompt[], from: Chat["folder"], to: Chat | null): void {
    to?.outbox.hold(isSame(from, to.folder) ? prompts : prompts.map(withoutFiles));
  }

  private update(): void {
    const done = this.background.filter((chat) => chat.isDone);
    this.background = this.background.filter((chat) => !done.includes(chat));
    for (const chat of done) {
      this.close(chat);
      this.handOver(chat.outbox.waiting, chat.folder, this.current);
    }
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
