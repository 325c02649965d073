/** Folds a chat's updates into what is shown. Items are replaced, never changed, so that a view can
 * tell by identity which of them to draw again. */

import type {
  AvailableCommand,
  ContentBlock,
  PlanEntry,
  SessionUpdate,
  ToolCallUpdate,
} from "@agentclientprotocol/sdk";
import type { Failure, LogEvent, Report, Skipped, TurnEnd } from "./contract.ts";

/** Of a running command's output, the end is kept. */
export const LIVE_OUTPUT_LIMIT = 100_000;

export type Item =
  | { kind: "user"; blocks: ContentBlock[] }
  | { kind: "text" | "thought"; text: string }
  | { kind: "attachment"; block: ContentBlock }
  | { kind: "tool"; call: ToolCallUpdate; output: string }
  | { kind: "notice"; text: string }
  | { kind: "failure"; failure: Failure }
  | { kind: "withheld"; files: Skipped[] }
  | { kind: "end"; summary: Summary | null; report: Report | null; isOwn: boolean };

export interface Summary {
  stopReason: TurnEnd["stopReason"];
  model: string | null;
  seconds: number;
  tokens: number;
}

export class Transcript {
  readonly items: Item[] = [];
  /** The ids of the turns that have started. */
  readonly turns = new Set<string>();
  plan: PlanEntry[] = [];
  commands: AvailableCommand[] = [];
  context: { used: number; size: number } | null = null;

  private started = { at: "", model: null as string | null };
  private running: string | null = null;
  private readonly calls = new Map<string, number>();
  private readonly ends = new Map<string, number>();
  private readonly reports = new Map<number, number>();

  update(update: SessionUpdate): void {
    switch (update.sessionUpdate) {
      case "user_message_chunk": {
        const last = this.items.at(-1);
        const earlier = last?.kind === "user" ? last.blocks : null;
        this.put({ kind: "user", blocks: [...(earlier ?? []), update.content] }, earlier !== null);
        break;
      }
      case "agent_message_chunk":
        this.stream("text", update.content);
        break;
      case "agent_thought_chunk":
        this.stream("thought", update.content);
        break;
      case "tool_call":
      case "tool_call_update":
        this.updateCall(update);
        break;
      case "plan":
        this.plan = update.entries;
        break;
      case "available_commands_update":
        this.commands = update.availableCommands;
        break;
      case "usage_update":
        this.context = { used: update.used, size: update.size };
        break;
    }
  }

  log(event: LogEvent): void {
    if (event.kind === "turnStarted") {
      this.turns.add(event.turn);
      this.running = event.turn;
      this.started = event;
      this.plan = [];
    } else if (event.kind === "notice") {
      this.items.push({ kind: "notice", text: event.text });
    } else if (event.kind === "turnEnded") {
      this.endTurn(event);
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
    return this.turns.has(report.turn ?? "");
  }

  shows(report: Report): boolean {
    return this.reports.has(report.number);
  }

  /** Makes the cards those of the undo history, which is given oldest first. */
  follow(history: Report[]): void {
    for (const report of history) {
      const isDue = this.owns(report) && report.turn !== this.running;
      if (isDue || this.shows(report)) this.report(report);
    }
    const kept = new Set(history.map((report) => report.number));
    for (const [number, place] of this.reports) {
      const item = this.items[place];
      // A newer card may have come by an event, ahead of the history.
      const isExpired = !kept.has(number) && number < (history.at(-1)?.number ?? 0);
      if (isExpired && item?.kind === "end" && item.report) {
        this.items[place] = { ...item, report: null };
      }
    }
  }

  /** Shows changes at the end of their turn, or else at the end of the chat. */
  report(report: Report): void {
    const turn = report.turn ?? "";
    const place = this.reports.get(report.number) ?? this.ends.get(turn) ?? this.items.length;
    const item = this.items[place];
    if (item?.kind === "end" && item.report === report) return;
    this.items[place] = {
      kind: "end",
      isOwn: this.owns(report),
      summary: item?.kind === "end" ? item.summary : null,
      report,
    };
    this.reports.set(report.number, place);
    this.ends.delete(turn);
  }

  /** A permission request may name a call and leave out what was said of it before. */
  completed(call: ToolCallUpdate): ToolCallUpdate {
    const item = this.items[this.calls.get(call.toolCallId) ?? -1];
    const given = Object.entries(call).filter(
      ([name, value]) => value !== null && name !== "_meta",
    );
    const known = item?.kind === "tool" ? item.call : { toolCallId: call.toolCallId };
    return { ...known, ...Object.fromEntries(given) };
  }

  private stream(kind: "text" | "thought", block: ContentBlock): void {
    if (block.type !== "text") {
      this.items.push({ kind: "attachment", block });
      return;
    }
    const last = this.items.at(-1);
    const earlier = last?.kind === kind ? last.text : null;
    this.put({ kind, text: (earlier ?? "") + block.text }, earlier !== null);
  }

  private updateCall(update: ToolCallUpdate): void {
    const place = this.calls.get(update.toolCallId) ?? this.items.length;
    const item = this.items[place];
    const live = update._meta?.["remote-llm"] as { output?: string } | undefined;
    const output = (item?.kind === "tool" ? item.output : "") + (live?.output ?? "");
    this.items[place] = {
      kind: "tool",
      call: this.completed(update),
      // The last update has the whole output as its content.
      output: update.content?.length ? "" : output.slice(-LIVE_OUTPUT_LIMIT),
    };
    this.calls.set(update.toolCallId, place);
  }

  private endTurn({ turn, at, stopReason, usage, failure }: TurnEnd): void {
    for (const place of this.calls.values()) {
      const item = this.items[place];
      if (item?.kind === "tool" && isRunning(item.call)) {
        const status = stopReason === "end_turn" && !failure ? "completed" : "failed";
        this.items[place] = { ...item, call: { ...item.call, status } };
      }
    }
    // Agents count their ids anew after a restart.
    this.calls.clear();
    if (failure) this.fail(failure);
    const seconds = Math.round((Date.parse(at) - Date.parse(this.started.at)) / 1000);
    const tokens = usage.input + usage.cacheRead + usage.cacheWrite + usage.output;
    const summary = { stopReason, model: this.started.model, seconds, tokens };
    this.ends.set(turn, this.items.push({ kind: "end", summary, report: null, isOwn: true }) - 1);
    this.running = null;
  }

  private put(item: Item, replacesLast: boolean): void {
    this.items[this.items.length - Number(replacesLast)] = item;
  }
}

export function isRunning(call: ToolCallUpdate): boolean {
  return call.status !== "completed" && call.status !== "failed";
}
