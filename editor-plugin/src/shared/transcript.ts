/** A whole chat: its turns, the tasks beside them, and the cards of their changes. */

import type { AvailableCommand, PlanEntry, SessionUpdate } from "@agentclientprotocol/sdk";
import type { Failure, LogEvent, Report, Task, TurnEnd } from "./contract.ts";
import { Thread } from "./thread.ts";

/** Of a subagent's items, the last are shown. */
const TASK_ITEMS = 100;

export class Transcript extends Thread {
  /** The ids of the prompts and steering messages that the gateway has taken. */
  readonly taken = new Set<string>();
  /** The turn that runs. A shell command has no model. */
  running: Extract<LogEvent, { kind: "turnStarted" }> | null = null;
  plan: PlanEntry[] = [];
  commands: AvailableCommand[] = [];
  context: { used: number; size: number } | null = null;

  /** The user's next words begin an item of their own. */
  private nextWords: { turn?: string } | null = null;
  private readonly tasks = new Map<string, { task: Task; place: number; thread: Thread }>();
  /** Places among the items: of each turn's start and end, and of each report's card. */
  private readonly starts = new Map<string, number>();
  private readonly ends = new Map<string, number>();
  private readonly reports = new Map<number, number>();

  get runningTasks(): Task[] {
    return [...this.tasks.values()].map(({ task }) => task);
  }

  override update(update: SessionUpdate): void {
    switch (update.sessionUpdate) {
      case "user_message_chunk": {
        const last = this.items.at(-1);
        const earlier = last?.kind === "user" && !this.nextWords ? last : null;
        const blocks = [...(earlier?.blocks ?? []), update.content];
        this.put({ kind: "user", ...(earlier ?? this.nextWords), blocks }, earlier !== null);
        this.nextWords = null;
        break;
      }
      case "plan":
        this.plan = update.entries;
        break;
      case "available_commands_update":
        this.commands = update.availableCommands;
        break;
      case "usage_update":
        this.context = { used: update.used, size: update.size };
        break;
      default:
        super.update(update);
    }
  }

  log(event: LogEvent): void {
    switch (event.kind) {
      case "turnStarted":
        this.taken.add(event.turn);
        this.starts.set(event.turn, this.items.length);
        this.running = event;
        this.plan = [];
        this.nextWords = event.model && !event.byAgent ? { turn: event.turn } : {};
        if (event.byAgent) this.items.push({ kind: "byAgent" });
        break;
      case "steered":
        this.taken.add(event.message);
        this.nextWords = {};
        break;
      case "notice":
        this.items.push({ kind: "notice", text: event.text });
        break;
      case "task":
        this.updateTask(event.task);
        break;
      case "taskUpdate": {
        const known = this.tasks.get(event.task);
        known?.thread.update(event.update);
        if (known) this.updateTask(known.task);
        break;
      }
      case "rewound":
        this.dropFrom(this.starts.get(event.before) ?? this.items.length);
        this.items.push({ kind: "rewound", text: event.text });
        break;
      case "turnEnded":
        this.endTurn(event);
        break;
    }
  }

  /** One failure can come with the turn's end, the `finished` event and the prompt's response. */
  fail(failure: Failure): void {
    const shown = this.items.findLast((item) => item.kind === "failure" || item.kind === "user");
    if (shown?.kind === "failure" && shown.failure.message === failure.message) return;
    this.items.push({ kind: "failure", failure });
  }

  /** Whether a turn of this chat made the changes. */
  owns(report: Report): boolean {
    return this.starts.has(report.turn ?? "");
  }

  shows(report: Report): boolean {
    return this.reports.has(report.number);
  }

  /** Makes the cards those of the undo history, which is given oldest first. */
  follow(history: Report[]): void {
    for (const report of history) {
      const isDue = this.owns(report) && report.turn !== this.running?.turn;
      if (isDue || this.shows(report)) this.report(report);
    }
    const kept = new Set(history.map((report) => report.number));
    // A newer card may have come by an event, ahead of the history.
    const stays = ({ number }: Report) =>
      kept.has(number) || number >= (history.at(-1)?.number ?? 0);
    for (const place of this.reports.values()) {
      const item = this.items[place];
      if (item?.kind === "end" && !item.reports.every(stays)) {
        this.items[place] = { ...item, reports: item.reports.filter(stays) };
      }
    }
  }

  /** Shows changes at the end of their turn, or else at the end of the chat. */
  report(report: Report): void {
    const { number, turn } = report;
    const place = this.reports.get(number) ?? this.ends.get(turn ?? "") ?? this.items.length;
    const item = this.items[place];
    const { summary = null, reports = [] } = item?.kind === "end" ? item : {};
    if (reports.includes(report)) return;
    const all = [...reports.filter((other) => other.number !== number), report];
    all.sort((one, other) => one.number - other.number);
    this.items[place] = { kind: "end", isOwn: this.owns(report), summary, reports: all };
    this.reports.set(number, place);
  }

  private updateTask(task: Task): void {
    const known = this.tasks.get(task.id);
    const { place = this.items.length, thread = new Thread(this.outputs) } = known ?? {};
    this.tasks.set(task.id, { task, place, thread });
    if (task.state !== "running") {
      thread.endCalls(task.state === "done" ? "completed" : "failed");
      this.tasks.delete(task.id);
    }
    this.items[place] = { kind: "task", task, items: thread.items.slice(-TASK_ITEMS) };
  }

  private dropFrom(first: number): void {
    this.items.length = first;
    this.plan = [];
    for (const places of [this.starts, this.ends, this.reports] as Map<unknown, number>[]) {
      for (const [name, place] of places) if (place >= first) places.delete(name);
    }
    for (const [id, { place }] of this.tasks) if (place >= first) this.tasks.delete(id);
  }

  private endTurn({ turn, at, stopReason, usage, failure }: TurnEnd): void {
    this.endCalls(stopReason === "end_turn" && !failure ? "completed" : "failed");
    if (failure) this.fail(failure);
    const seconds = Math.round((Date.parse(at) - Date.parse(this.running?.at ?? at)) / 1000);
    const tokens = usage.input + usage.cacheRead + usage.cacheWrite + usage.output;
    const model = this.running?.model ?? null;
    const summary = { stopReason, model, seconds, tokens, ...(usage.cost && { cost: usage.cost }) };
    this.ends.set(turn, this.items.push({ kind: "end", summary, reports: [], isOwn: true }) - 1);
    this.running = null;
  }
}
