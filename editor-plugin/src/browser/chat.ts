/** The chat that the page follows. It reconnects by itself, and sends again what a link has lost. */

import type { ContentBlock, SessionConfigOption } from "@agentclientprotocol/sdk";
import { isCommand } from "../shared/commands.ts";
import type { Failure, Me } from "../shared/contract.ts";
import { type ChatState, type Draft, PAGE_ITEMS, type Typed } from "../shared/messages.ts";
import { failureOf, MAX_FRAME_MEBIBYTES, meta } from "../shared/rpc.ts";
import { t } from "../shared/words.ts";
import { isOver, type JobInfo, type SessionDetails } from "./bodies.ts";
import { Feed } from "./feed.ts";
import { get, request, unreachable } from "./http.ts";
import { keep, readKept } from "./kept.ts";
import { type Incoming, Link } from "./link.ts";
import { type ChatPlace, randomId } from "./routes.ts";
import { type Message, Unsent } from "./unsent.ts";

const LONGEST_PAUSE_MILLISECONDS = 4000;
const FINAL_FAILURES: Failure["kind"][] = ["invalid", "notFound", "unauthorized"];

type Ours<Fields> = { _meta: { "remote-llm": Fields } };
type Options = { configOptions: SessionConfigOption[] };
type Opened = { lastEvent: number; running: string | null; waiting: boolean; subfolder: string };

let counter = 0;

export class Chat {
  feed = this.newFeed();
  details: SessionDetails | null = null;
  /** Why it cannot be shown at all. */
  failure: Failure | null = null;
  /** The place of the first item that is shown. Nothing is before the log has been read. */
  first: number | null = null;
  onChanged = () => {};

  private key = ++counter;
  private readonly unsent: Unsent;
  private connection: ChatState["connection"] = "opening";
  private link: Link | null = null;
  private me: Me | null = null;
  private subfolder = "";
  private readonly deferred = new Set<string>();

  constructor(
    readonly place: ChatPlace,
    private readonly mayBeNew: boolean,
  ) {
    const name = `unsent/${place.session}/${place.chat}`;
    // Images may not fit, and without them a message must not go out unasked.
    const bare = (message: Message) =>
      message.images.length > 0 ? { ...message, images: [], way: "held" } : message;
    const save = (messages: Message[]) => keep(name, messages) || keep(name, messages.map(bare));
    this.unsent = new Unsent(readKept<Message[]>(name) ?? [], save);
    void this.follow();
  }

  /** Its turns go on at the gateway. */
  close(): void {
    this.connection = "closed";
    this.link?.end();
  }

  /** Asks for what the log does not tell. */
  async refresh(): Promise<void> {
    this.details = await get(`v1/sessions/${this.place.session}/details`);
    this.advance();
  }

  showEarlier(): void {
    this.first = Math.max(0, (this.first ?? 0) - PAGE_ITEMS);
    this.onChanged();
  }

  send({ text, images, queues }: Draft): void {
    if (new Blob([JSON.stringify([text, images])]).size > (MAX_FRAME_MEBIBYTES << 20) - 4096) {
      throw new Error(t("A message can have at most {0} MiB.", MAX_FRAME_MEBIBYTES));
    }
    if (this.details?.job && images.length > 0) throw new Error(t("A job takes no images."));
    const steers = !queues && this.canSteer && !isCommand(text, this.feed.transcript.commands);
    this.unsent.add({ id: randomId(), text, images, way: steers ? "steer" : "prompt" });
    this.advance();
  }

  async stop(): Promise<void> {
    const { details } = this;
    // The gateway's reply holds each prompt that waits there.
    this.unsent.hold(({ way }) => way === "steer" || Boolean(details?.job));
    if (details?.job) details.job = await request("POST", `v1/jobs/${details.job.id}/cancel`);
    else await this.cancel();
    this.advance();
  }

  async unqueue(id: string): Promise<Typed | null> {
    const message = this.unsent.find(id);
    if (message?.way === "prompt" && !this.details?.job) await this.cancel(id);
    this.unsent.remove(id);
    this.advance();
    return message ?? null;
  }

  resumeQueue(): void {
    this.unsent.release(randomId);
    this.advance();
  }

  async setOption(configId: string, value: string): Promise<void> {
    const params = { sessionId: this.place.chat, configId, value };
    const set = await this.online().request<Options>("session/set_config_option", params);
    this.feed.options = set.configOptions;
    if (this.feed.isRunning) this.deferred.add(configId);
    this.onChanged();
  }

  async stopTask(task: string): Promise<void> {
    await this.online().request("_remote-llm/stop_task", { sessionId: this.place.chat, task });
  }

  state(): ChatState {
    const { key, connection, canSteer, me, feed, details } = this;
    const { commands, plan, context, runningTasks: tasks } = feed.transcript;
    const job = details?.job;
    return {
      ...{ key, connection, canSteer, me, commands, plan, context, tasks },
      ...this.unsent.state(feed.isRunning),
      folder: details?.label ?? null,
      busy: feed.isRunning || this.unsent.isWaiting || Boolean(job && !isOver(job)),
      questions: feed.questions.all,
      // A job keeps those that it was started with.
      options: job ? [] : feed.options,
      deferred: feed.options.filter(({ id }) => this.deferred.has(id)).map(({ name }) => name),
      ...{ transfer: null, retry: null, soFar: { files: [], count: 0 } },
      ...{ ports: [], skipped: [], kept: {}, orphans: [] },
    };
  }

  /** A shell command takes no message. */
  private get canSteer(): boolean {
    return this.feed.isRunning && Boolean(this.feed.transcript.running?.model);
  }

  private get isClosed(): boolean {
    return this.connection === "closed";
  }

  private async follow(): Promise<void> {
    for (let pause = 0; !this.isClosed; ) {
      try {
        // A socket would make a session that has been deleted anew, while this fails for it.
        await this.refresh();
        if (this.isClosed) return;
        const link = new Link(this.place.session, (frame) => this.receive(frame));
        this.link = link;
        await this.open(link);
        pause = 0;
        await link.ended;
      } catch (error) {
        const failure = failureOf(error);
        if (FINAL_FAILURES.includes(failure.kind)) this.failure = failure;
      }
      this.link?.end();
      this.unsent.linkLost();
      if (!this.isClosed) this.connection = this.failure ? "closed" : "offline";
      this.onChanged();
      await new Promise((resolve) => setTimeout(resolve, pause));
      pause = Math.min(2 * pause + 250, LONGEST_PAUSE_MILLISECONDS);
    }
  }

  private async open(link: Link): Promise<void> {
    const { feed, place } = this;
    const known = feed.options.filter(({ id }) => ["model", "mode"].includes(id));
    const wishes = Object.fromEntries(known.map(({ id, currentValue }) => [id, currentValue]));
    const isNew = this.mayBeNew && feed.after === 0;
    const fields = { after: feed.after, ...(isNew && { chat: place.chat, ...wishes }) };
    const _meta = meta({ ...fields, onlyIfLost: true, batches: true });
    const params = { sessionId: place.chat, cwd: "/project", mcpServers: [], _meta };
    feed.beginReplay();
    const [welcome, response] = await Promise.all([
      link.request<Ours<{ me: Me }>>("initialize", { protocolVersion: 1, _meta: meta({}) }),
      link.request<Options & Ours<Opened>>(isNew ? "session/new" : "session/load", params),
    ]);
    const opened = response._meta["remote-llm"];
    if (opened.lastEvent < fields.after) {
      // The server has lost the end of the log, so the next link reads it from the start.
      [this.feed, this.key, this.first] = [this.newFeed(), ++counter, null];
      throw unreachable();
    }
    feed.endReplay(opened.running !== null && !opened.waiting, response.configOptions);
    [this.me, this.subfolder] = [welcome._meta["remote-llm"].me, opened.subfolder];
    this.first ??= Math.max(0, feed.transcript.items.length - PAGE_ITEMS);
    if (!this.isClosed) this.connection = "online";
    this.advance();
  }

  private newFeed(): Feed {
    const send = (frame: object) => {
      if (this.link?.hasEnded === false) this.link.send(frame);
      this.onChanged();
    };
    return new Feed(send, (message) => this.unsent.remove(message));
  }

  private receive(frame: Incoming): void {
    this.feed.receive(frame);
    if (this.first === null) return;
    if (!this.feed.isRunning) this.deferred.clear();
    // A rewind drops items.
    const { length } = this.feed.transcript.items;
    if (frame.params?.update?.kind === "rewound") this.first = Math.max(0, length - PAGE_ITEMS);
    this.onChanged();
  }

  /** Sends what is due, and has the view drawn again. A chat's prompts queue at the gateway, so they
   * run while the phone sleeps. A job takes one at a time. */
  private advance(): void {
    const job = this.details?.job;
    if (this.connection === "online") {
      const due = this.unsent.takeDue(job ? Number(isOver(job)) : Infinity);
      for (const message of due) void this.deliver(message);
    }
    this.onChanged();
  }

  private async deliver(message: Message): Promise<void> {
    const { link, details } = this;
    const hold = () => this.unsent.hold(({ id }) => id === message.id);
    try {
      if (message.way === "steer") await this.steer(message);
      else if (details?.job) await this.resumeJob(details.job, message);
      else if (!(await this.prompt(message))) hold();
    } catch (error) {
      if (link?.hasEnded) return;
      this.feed.transcript.fail(failureOf(error));
      hold();
    }
    this.advance();
  }

  private async steer({ id, ...typed }: Message): Promise<void> {
    const params = { sessionId: this.place.chat, prompt: blocksOf(typed), message: id };
    const result = await this.online().request<{ outcome: string }>("_session/steering", params);
    if (result.outcome === "injected") this.unsent.remove(id);
    else this.unsent.makePrompt(id);
  }

  /** Says whether the turn ran. */
  private async prompt({ id, ...typed }: Message): Promise<boolean> {
    const _meta = meta({ turn: id, subfolder: this.subfolder });
    const params = { sessionId: this.place.chat, prompt: blocksOf(typed), _meta };
    type Reply = Ours<{ result: string; me?: Me | null }>;
    const response = await this.online().request<Reply>("session/prompt", params);
    const { result, me } = response._meta["remote-llm"];
    this.me = me ?? this.me;
    if (result === "ended") this.unsent.remove(id);
    return result === "ended";
  }

  private async resumeJob(job: JobInfo, { id, text }: Message): Promise<void> {
    try {
      const body = { prompt: text, turn: id };
      const resumed = await request<JobInfo>("POST", `v1/jobs/${job.id}/resume`, body);
      if (this.details) this.details.job = resumed;
      this.unsent.remove(id);
    } catch (error) {
      // The gateway may have it, so the same id goes again, after a reconnect.
      if (failureOf(error).kind === "unavailable") this.link?.end();
      throw error;
    }
  }

  /** Without `turn`, the one that runs and all that wait. */
  private async cancel(turn?: string): Promise<void> {
    const params = { sessionId: this.place.chat, ...(turn && { _meta: meta({ turn }) }) };
    this.online().send({ method: "session/cancel", params });
    await this.online().flush();
  }

  private online(): Link {
    if (!this.link || this.connection !== "online") throw unreachable();
    return this.link;
  }
}

function blocksOf({ text, images }: Typed): ContentBlock[] {
  const pictures = images.map((image) => ({ type: "image", ...image }) as const);
  return [...(text ? [{ type: "text", text } as const] : []), ...pictures];
}
