/** One open chat: its transcript, its queue and its open questions. */

import { homedir } from "node:os";
import { setTimeout } from "node:timers/promises";
import type * as acp from "@agentclientprotocol/sdk";
import type * as vscode from "vscode";
import { waits } from "../shared/choices.ts";
import type { ChatEvent, Failure, Me, Skipped, Status } from "../shared/contract.ts";
import type { ChatState, Question } from "../shared/messages.ts";
import { shortened } from "../shared/text.ts";
import { Transcript } from "../shared/transcript.ts";
import { t } from "../shared/words.ts";
import { wantsReview } from "./account.ts";
import { type Bridge, type Follower, failureOf, meta, type RequestId } from "./bridge.ts";
import type { Buffers } from "./buffers.ts";
import { Outbox, type Prompt } from "./outbox.ts";
import type { Project } from "./project.ts";
import type { Projects } from "./projects.ts";
import type { Shelf } from "./shelf.ts";

export interface Surroundings {
  bridge: Bridge;
  buffers: Buffers;
  projects: Projects;
  /** The prompts that the user took out of a queue. Another window may have that queue too. */
  withdrawn: Shelf<true>;
  onChanged(): void;
  onQuestion(chat: Chat): void;
  onFinished(chat: Chat, failure: Failure | null): void;
  onUnauthorized(): void;
}

export type Wishes = Partial<Record<"model" | "mode" | "effort", string>>;

const TITLE_CHARACTERS = 50;
const RETRY_MILLISECONDS = 2000;

let counter = 0;

export class Chat implements Follower {
  readonly key = ++counter;
  readonly transcript = new Transcript();
  readonly outbox = new Outbox();
  readonly questions = new Map<RequestId, Question>();
  project: Project | null = null;
  connection: ChatState["connection"] = "opening";
  options: acp.SessionConfigOption[] = [];
  me: Me | null = null;

  private isOpen = false;
  /** The pin under which the options were last read. */
  private pin: string | null = null;
  private readonly deferred = new Set<string>();
  private running = false;
  private stops = 0;
  private transfer: ChatState["transfer"] = null;
  private skipped: Skipped[] = [];

  constructor(
    private readonly around: Surroundings,
    /** Without one, the agent gets an empty project. */
    readonly folder: vscode.WorkspaceFolder | undefined,
    /** Nothing until the bridge has named a new chat. */
    public id: string | null,
  ) {}

  get busy(): boolean {
    return this.connection !== "closed" && (this.running || this.outbox.sent !== null);
  }

  /** The start of its first prompt. */
  get title(): string {
    const first = this.transcript.items.find((item) => item.kind === "user")?.blocks[0];
    const text = first?.type === "text" ? first.text : this.outbox.sent?.prompt.text;
    return text ? shortened(text, TITLE_CHARACTERS) : t("Untitled chat");
  }

  get isUnused(): boolean {
    const hasTurns = this.isLoaded ? this.transcript.turns.size > 0 : this.id !== null;
    return !hasTurns && !this.busy && this.outbox.waiting.length === 0;
  }

  /** Whether it need not stay open. Without a turn, it could not be found again anyway. */
  get isDone(): boolean {
    const keepsPrompts = this.outbox.waiting.length > 0 && this.transcript.turns.size > 0;
    return this.isLoaded && !this.busy && !keepsPrompts;
  }

  /** False while a replay is coming in. */
  get isLoaded(): boolean {
    return this.isOpen || this.connection === "closed";
  }

  get place(): { cwd: string; _meta: object } {
    const cwd = this.folder?.uri.fsPath ?? homedir();
    return { cwd, _meta: meta({ sync: this.folder !== undefined }) };
  }

  async open(wishes: Wishes): Promise<void> {
    try {
      this.project = this.folder ? await this.around.projects.at(this.folder.uri.fsPath) : null;
      if (!(await this.load())) await this.create(wishes);
      // Another window or a terminal may have fetched changes while the chat was loading.
      await this.project?.refresh();
      const reports = this.project?.reports ?? [];
      this.transcript.follow(reports);
      for (const report of reports) {
        const isOthers = !this.transcript.owns(report);
        if (isOthers && waits(report)) this.transcript.report(report);
      }
      this.isOpen = this.connection !== "closed";
      if (this.connection === "opening") this.connection = "online";
    } catch (error) {
      const failure = failureOf(error);
      if (failure.kind === "unavailable") return this.openLater(wishes);
      this.closeWith(failure);
    }
    this.outbox.settle(this.transcript.turns);
    this.advance();
  }

  /** A running turn goes on at the gateway. */
  close(): void {
    const { bridge } = this.around;
    this.connection = "closed";
    if (!this.id || bridge.followers.get(this.id) !== this) return;
    bridge.followers.delete(this.id);
    const params = { sessionId: this.id, _meta: meta({ detach: true }) };
    // A chat that failed is closed already.
    bridge.request("session/close", params).catch(() => {});
  }

  send(prompt: Prompt): void {
    this.outbox.add(prompt);
    this.advance();
  }

  /** Takes a prompt out of the queue. */
  async withdraw(id: string): Promise<Prompt | undefined> {
    const prompt = this.outbox.waiting.find((prompt) => prompt.id === id);
    this.outbox.remove(id);
    this.advance();
    if (prompt) await this.around.withdrawn.set(id, true);
    return prompt;
  }

  stop(): void {
    if (!this.id || !this.busy) return;
    this.stops += 1;
    this.outbox.paused = true;
    this.around.bridge.cancel(this.id);
    this.advance();
  }

  answer(id: number, optionId: string): void {
    const [request] = [...this.questions].find(([, question]) => question.id === id) ?? [];
    if (request === undefined) return;
    this.questions.delete(request);
    this.around.bridge.answer(request, { outcome: "selected", optionId });
    this.advance();
  }

  async setOption(configId: string, value: string): Promise<void> {
    if (!this.id) return;
    const params = { sessionId: this.id, configId, value };
    const result = await this.around.bridge.request("session/set_config_option", params);
    this.options = result.configOptions;
    if (this.busy) this.deferred.add(configId);
    this.advance();
  }

  valueOf(option: string): string {
    return String(this.options.find(({ id }) => id === option)?.currentValue ?? "");
  }

  /** The gateway does not tell an open chat of a new pin. It answers a choice with new options. */
  async followStatus({ me, models }: Status): Promise<void> {
    if (!me || !this.isOpen) return;
    this.me = me;
    this.advance();
    if (me.pinnedModel === this.pin) return;
    this.pin = me.pinnedModel;
    const allowed = models.find(({ model }) => model === this.valueOf("model"));
    const chosen = allowed ?? models.find((model) => model.default);
    if (chosen) await this.setOption("model", chosen.model);
  }

  followHistory(): void {
    if (this.isLoaded && this.project) this.transcript.follow(this.project.reports);
  }

  /** Starts the next prompt if it may start, and has the views drawn again. */
  advance(): void {
    const prompt = this.isOpen && !this.busy && this.outbox.take();
    if (prompt && this.id) void this.run(this.id, prompt);
    this.around.onChanged();
  }

  state(): Omit<ChatState, "kept" | "orphans"> {
    const { key, connection, busy, transfer, options, me, skipped, outbox, transcript } = this;
    const { commands, plan, context, turns } = transcript;
    const sent = outbox.sent?.prompt;
    return {
      ...{ key, connection, busy, transfer, options, me, skipped, commands, plan, context },
      folder: this.folder?.name ?? null,
      deferred: options.filter(({ id }) => this.deferred.has(id)).map(({ name }) => name),
      sending: sent && !turns.has(sent.id) ? sent.text : null,
      queue: outbox.waiting.map(({ id, text }) => ({ id, text })),
      paused: outbox.paused,
      questions: [...this.questions.values()],
    };
  }

  onUpdate(update: acp.SessionUpdate): void {
    if (update.sessionUpdate === "config_option_update") this.options = update.configOptions;
    this.transcript.update(update);
    this.around.onChanged();
  }

  onEvent(event: ChatEvent): void {
    switch (event.type) {
      case "opened":
        this.connection = "online";
        this.running = event.running !== null;
        this.options = event.options;
        this.me = event.me ?? this.me;
        this.pin = this.me?.pinnedModel ?? null;
        break;
      case "offline":
        this.connection = "offline";
        break;
      case "upload":
      case "download":
        this.transfer = event;
        break;
      case "skipped":
        this.skipped = event.files;
        break;
      case "withheld":
        this.transcript.items.push({ kind: "withheld", files: event.files });
        break;
      case "log":
        this.running ||= event.kind === "turnStarted";
        this.transfer = null;
        this.transcript.log(event);
        // Another window may have sent it.
        if (event.kind === "turnStarted") this.outbox.remove(event.turn);
        if (event.kind === "turnEnded") this.followHistory();
        break;
      case "changes":
        if (!this.transcript.shows(event.report)) this.transcript.report(event.report);
        this.project?.follow();
        break;
      case "finished":
        this.running = false;
        this.transfer = null;
        this.me = event.me ?? this.me;
        this.deferred.clear();
        this.outbox.paused ||= event.end?.stopReason === "cancelled";
        if (event.failure) this.fail(event.failure);
        if (event.failure || this.outbox.waiting.length === 0) {
          this.around.onFinished(this, event.failure);
        }
        break;
      case "warning":
        this.transcript.fail(event);
        break;
      case "failed":
        this.closeWith(event);
        break;
    }
    this.advance();
  }

  onQuestion(id: RequestId, { toolCall, options }: acp.RequestPermissionRequest): void {
    this.questions.set(id, { id: ++counter, call: this.transcript.completed(toolCall), options });
    if (this.questions.size === 1) this.around.onQuestion(this);
    this.advance();
  }

  onWithdrawn(id: RequestId): void {
    if (!this.questions.delete(id)) return;
    this.around.bridge.answer(id, { outcome: "cancelled" });
    this.advance();
  }

  private async openLater(wishes: Wishes): Promise<void> {
    const isWanted = () => this.connection !== "closed" && !this.around.bridge.hasEnded;
    if (isWanted()) this.connection = "offline";
    this.advance();
    await setTimeout(RETRY_MILLISECONDS);
    if (isWanted()) await this.open(wishes);
  }

  /** Says whether the chat exists. One that never had a turn was not stored. */
  private async load(): Promise<boolean> {
    const { bridge } = this.around;
    if (!this.id) return false;
    bridge.followers.set(this.id, this);
    try {
      await bridge.request("session/load", { ...this.opening({}), sessionId: this.id });
      return true;
    } catch (error) {
      if (failureOf(error).kind !== "notFound") throw error;
      bridge.followers.delete(this.id);
      // Or this is another gateway, for which the queue was not meant.
      this.outbox.paused = true;
      return false;
    }
  }

  private async create(wishes: Wishes): Promise<void> {
    const { bridge } = this.around;
    // The admin may have pinned or removed the model that was wished for.
    const opened = await bridge
      .request("session/new", this.opening(wishes))
      .catch(() => bridge.request("session/new", this.opening({ mode: wishes.mode })));
    this.id = opened.sessionId;
    this.options = opened.configOptions;
    this.me = opened._meta["remote-llm"].me;
    bridge.followers.set(this.id, this);
  }

  private opening(wishes: Wishes) {
    const fields = { ...wishes, sync: this.folder !== undefined, review: wantsReview() };
    return { cwd: this.place.cwd, mcpServers: [] as [], _meta: meta(fields) };
  }

  private async run(sessionId: string, { id, blocks }: Prompt): Promise<void> {
    const { bridge, buffers, withdrawn } = this.around;
    const { stops } = this;
    try {
      if (await withdrawn.get(id)) this.outbox.sent = null;
      else if (this.project) await buffers.saveForPrompt(this.project);
      if (this.outbox.sent && stops === this.stops && !this.transcript.turns.has(id)) {
        const _meta = meta({ turn: id, review: wantsReview() });
        await bridge.request("session/prompt", { sessionId, prompt: blocks, _meta });
      }
    } catch (error) {
      // The turn goes on without this bridge. The next one opens the chat as it is remembered.
      if (bridge.hasEnded) return;
      this.fail(failureOf(error));
    }
    this.outbox.settle(this.transcript.turns);
    this.advance();
  }

  private fail(failure: Failure): void {
    this.transcript.fail(failure);
    this.outbox.paused = true;
  }

  private closeWith(failure: Failure): void {
    this.fail(failure);
    this.isOpen = false;
    this.connection = "closed";
    this.questions.clear();
    if (failure.kind === "unauthorized") this.around.onUnauthorized();
  }
}
