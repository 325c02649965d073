/** One open chat: its transcript, its queue and its open questions. */

import { homedir } from "node:os";
import { setTimeout } from "node:timers/promises";
import type * as acp from "@agentclientprotocol/sdk";
import type * as vscode from "vscode";
import { waits } from "../shared/choices.ts";
import { isCommand, isShellCommand } from "../shared/commands.ts";
import type { ChatEvent, Failure, Me, Skipped, Status } from "../shared/contract.ts";
import type { Answer, ChatState, Retry } from "../shared/messages.ts";
import { Questions } from "../shared/questions.ts";
import { failureOf, meta, type RequestId } from "../shared/rpc.ts";
import { shortened } from "../shared/text.ts";
import { Transcript } from "../shared/transcript.ts";
import { t } from "../shared/words.ts";
import { wantsReview } from "./account.ts";
import type { Bridge, Follower } from "./bridge.ts";
import type { Buffers } from "./buffers.ts";
import { Options } from "./options.ts";
import { Outbox, type Prompt } from "./outbox.ts";
import { Ports } from "./ports.ts";
import type { Project } from "./project.ts";
import type { Projects } from "./projects.ts";
import type { Shelf } from "./shelf.ts";
import { SoFar } from "./so-far.ts";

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
  readonly bridge: Bridge;
  readonly questions: Questions;
  readonly options: Options;
  readonly soFar: SoFar;
  readonly ports: Ports;
  /** The copy that it works in, once it is open. */
  session: string | null = null;
  retry: Retry | null = null;
  project: Project | null = null;
  connection: ChatState["connection"] = "opening";
  me: Me | null = null;

  private isOpen = false;
  /** The pin under which the options were last read. */
  private pin: string | null = null;
  private running = false;
  private isTyping = false;
  private stops = 0;
  private transfer: ChatState["transfer"] = null;
  private skipped: Skipped[] = [];

  constructor(
    private readonly around: Surroundings,
    /** Without one, the agent gets an empty project. */
    readonly folder: vscode.WorkspaceFolder | undefined,
    /** Nothing until the bridge has named a new chat. */
    public id: string | null,
  ) {
    this.bridge = around.bridge;
    this.questions = new Questions(this.bridge, this.transcript);
    this.ports = new Ports(this.bridge);
    this.options = new Options(this.bridge);
    const runningIn = () => (this.running && this.project && this.isOpen ? this.id : null);
    this.soFar = new SoFar(this.bridge, runningIn, around.onChanged);
  }

  get busy(): boolean {
    const { sent, steering } = this.outbox;
    return this.connection !== "closed" && (this.running || sent !== null || steering.length > 0);
  }

  /** A shell command takes no message. */
  get canSteer(): boolean {
    const [turn, sent] = [this.transcript.running, this.outbox.sent?.prompt];
    const isStarting = sent && !this.transcript.taken.has(sent.id) && !isShellCommand(sent.text);
    return this.isOpen && this.busy && Boolean(turn ? turn.model : isStarting);
  }

  /** The start of its first prompt. */
  get title(): string {
    const first = this.transcript.items.find((item) => item.kind === "user")?.blocks[0];
    const text = first?.type === "text" ? first.text : this.outbox.sent?.prompt.text;
    return text ? shortened(text, TITLE_CHARACTERS) : t("Untitled chat");
  }

  get isUnused(): boolean {
    const hasTurns = this.isLoaded ? this.transcript.taken.size > 0 : this.id !== null;
    return !hasTurns && !this.busy && this.outbox.waiting.length === 0;
  }

  /** Whether it need not stay open. Without a turn, it could not be found again anyway. */
  get isDone(): boolean {
    const keepsPrompts = this.outbox.waiting.length > 0 && this.transcript.taken.size > 0;
    const hasWork = this.busy || this.transcript.runningTasks.length > 0;
    return this.isLoaded && !hasWork && !keepsPrompts;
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
      this.showHistory();
      this.isOpen = this.connection !== "closed";
      if (this.connection === "opening") this.connection = "online";
    } catch (error) {
      const failure = failureOf(error);
      if (failure.kind === "unavailable") return this.openLater(wishes);
      this.closeWith(failure);
    }
    this.outbox.settle(this.transcript.taken);
    this.advance();
  }

  /** Resolves once its copy is free. A running turn goes on at the gateway. */
  async close(): Promise<void> {
    const { bridge } = this;
    this.connection = "closed";
    if (!this.id || bridge.followers.get(this.id) !== this) return;
    bridge.followers.delete(this.id);
    const params = { sessionId: this.id, _meta: meta({ detach: true }) };
    // A chat that failed is closed already.
    await bridge.request("session/close", params).catch(() => {});
  }

  send(prompt: Prompt, queues: boolean): void {
    const steers = !queues && this.canSteer && !isCommand(prompt.text, this.transcript.commands);
    if (steers && this.id) void this.steer(this.id, prompt);
    else this.outbox.add(prompt);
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
    this.bridge.cancel(this.id);
    this.advance();
  }

  answer(id: number, answer: Answer): void {
    this.questions.answer(id, answer);
    this.advance();
  }

  async setOption(id: string, value: string): Promise<void> {
    if (!this.id) return;
    await this.options.set(this.id, id, value);
    if (this.busy) this.options.deferred.add(id);
    this.advance();
  }

  valueOf(option: string): string {
    return this.options.values[option] ?? "";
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

  /** The first key of a prompt has the project uploaded and the agent started. */
  followTyping(text: string): void {
    const wasTyping = this.isTyping;
    this.isTyping = this.isOpen && /^[^!/]/.test(text);
    if (!this.isTyping || wasTyping || !this.id) return;
    // If this fails, the prompt says why.
    this.bridge.request("_remote-llm/get_ready", { sessionId: this.id }).catch(() => {});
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
    const { key, connection, busy, canSteer, transfer, me, skipped, retry } = this;
    const { outbox, options, transcript } = this;
    const { commands, plan, context, taken, runningTasks: tasks } = transcript;
    const sent = outbox.sent?.prompt;
    return {
      ...{ key, connection, busy, canSteer, transfer, me, skipped, retry },
      ...{ commands, plan, context, tasks },
      folder: this.folder?.name ?? null,
      options: options.all,
      deferred: options.all.filter(({ id }) => options.deferred.has(id)).map(({ name }) => name),
      sending: sent && !taken.has(sent.id) ? sent.text : null,
      steering: outbox.steering.map(({ text }) => text),
      queue: outbox.waiting.map(({ id, text, options: own = {} }) => {
        const others = Object.entries(own).filter(([id, value]) => value !== this.valueOf(id));
        return { id, text, options: others.map(([, value]) => value) };
      }),
      paused: outbox.paused,
      questions: this.questions.all,
      ports: this.ports.all,
      soFar: this.soFar.state,
    };
  }

  onUpdate(update: acp.SessionUpdate): void {
    if (update.sessionUpdate === "config_option_update") this.options.follow(update.configOptions);
    this.transcript.update(update);
    void this.soFar.follow(update);
    this.around.onChanged();
  }

  onEvent(event: ChatEvent): void {
    switch (event.type) {
      case "opened":
        this.connection = "online";
        this.session = event.session;
        this.running = event.running !== null;
        this.options.follow(event.options);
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
      case "port":
        this.ports.follow(event);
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
        if (event.kind === "steered") this.outbox.remove(event.message);
        if (event.kind === "taskUpdate") void this.soFar.follow(event.update);
        if (event.kind === "turnEnded") this.followHistory();
        if (event.kind === "rewound" && this.isLoaded) this.showHistory();
        break;
      case "changes":
        if (!this.transcript.shows(event.report)) this.transcript.report(event.report);
        this.soFar.clear();
        this.project?.follow();
        break;
      case "finished":
        // The agent may have begun the next turn while this one's changes came back.
        this.running = (this.transcript.running?.turn ?? event.turn) !== event.turn;
        this.transfer = null;
        this.me = event.me ?? this.me;
        this.options.deferred.clear();
        this.soFar.clear();
        this.outbox.paused ||= event.end?.stopReason === "cancelled";
        if (event.failure) this.fail(event.failure);
        if (event.failure || this.outbox.waiting.length + this.outbox.steering.length === 0) {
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

  onQuestion(id: RequestId, params: acp.RequestPermissionRequest | acp.ElicitationFormMode): void {
    this.questions.add(id, params);
    if (this.questions.size === 1) this.around.onQuestion(this);
    this.advance();
  }

  onWithdrawn(id: RequestId): void {
    this.questions.withdraw(id);
    this.advance();
  }

  /** The chat's own cards, and those of other chats' changes that wait. */
  private showHistory(): void {
    const reports = this.project?.reports ?? [];
    this.transcript.follow(reports);
    for (const report of reports) {
      if (!this.transcript.owns(report) && waits(report)) this.transcript.report(report);
    }
  }

  private async openLater(wishes: Wishes): Promise<void> {
    const isWanted = () => this.connection !== "closed" && !this.bridge.hasEnded;
    if (isWanted()) this.connection = "offline";
    this.advance();
    await setTimeout(RETRY_MILLISECONDS);
    if (isWanted()) await this.open(wishes);
  }

  /** Says whether the chat exists. One that never had a turn was not stored. */
  private async load(): Promise<boolean> {
    const { bridge } = this;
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
    const { bridge } = this;
    // The admin may have pinned or removed the model that was wished for.
    const opened = await bridge
      .request("session/new", this.opening(wishes))
      .catch(() => bridge.request("session/new", this.opening({ mode: wishes.mode })));
    this.id = opened.sessionId;
    this.options.follow(opened.configOptions);
    this.me = opened._meta["remote-llm"].me;
    bridge.followers.set(this.id, this);
  }

  private opening(wishes: Wishes) {
    const fields = { ...wishes, sync: this.folder !== undefined, review: wantsReview() };
    return { cwd: this.place.cwd, mcpServers: [] as [], _meta: meta(fields) };
  }

  private async run(sessionId: string, { id, blocks, options = {} }: Prompt): Promise<void> {
    const { bridge, buffers, withdrawn } = this.around;
    const { stops } = this;
    try {
      if (await withdrawn.get(id)) this.outbox.sent = null;
      else if (this.project) await buffers.saveForPrompt(this.project);
      if (this.outbox.sent && stops === this.stops && !this.transcript.taken.has(id)) {
        const _meta = meta({ turn: id, review: wantsReview() });
        const send = () => bridge.request("session/prompt", { sessionId, prompt: blocks, _meta });
        await this.options.lend(sessionId, options, send);
      }
    } catch (error) {
      // The turn goes on without this bridge. The next one opens the chat as it is remembered.
      if (bridge.hasEnded) return;
      this.fail(failureOf(error));
    }
    this.outbox.settle(this.transcript.taken);
    this.advance();
  }

  /** A message that the turn does not take runs as the next prompt. */
  private async steer(sessionId: string, prompt: Prompt): Promise<void> {
    const { bridge, outbox, project, stops } = this;
    outbox.steering.push(prompt);
    let isQueued = true;
    try {
      if (project) await this.around.buffers.saveForPrompt(project);
      const params = { sessionId, prompt: prompt.blocks, message: prompt.id };
      if (stops === this.stops) await bridge.request("_session/steering", params);
    } catch (error) {
      if (bridge.hasEnded) return;
      if (stops === this.stops) this.fail(failureOf(error));
      isQueued = false;
    }
    outbox.remove(prompt.id);
    if (!this.transcript.taken.has(prompt.id)) {
      if (isQueued && stops === this.stops) outbox.add(prompt);
      else outbox.hold([prompt]);
    }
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
