/** Folds one agent's updates into what is shown. Items are replaced, never changed, so that a view
 * can tell by identity which of them to draw again. */

import type { ContentBlock, SessionUpdate, ToolCallUpdate } from "@agentclientprotocol/sdk";
import type { ChangeSummary, Failure, Report, Skipped, Task, TurnEnd } from "./contract.ts";

/** Of a command's output, a view gets this much of the end. */
export const LIVE_OUTPUT_LIMIT = 100_000;
/** And this much is kept for opening in an editor. */
const WHOLE_OUTPUT_LIMIT = 10_000_000;

export type Item =
  /** `turn` is there for a prompt that the chat can go back to. */
  | { kind: "user"; blocks: ContentBlock[]; turn?: string }
  | { kind: "text" | "thought"; text: string }
  | { kind: "attachment"; block: ContentBlock }
  | { kind: "tool"; call: ToolCallUpdate; output: string; key: number }
  | { kind: "task"; task: Task; items: Item[] }
  | { kind: "notice"; text: string }
  | { kind: "byAgent" }
  | { kind: "rewound"; text: string }
  | { kind: "failure"; failure: Failure }
  /** Changes that the server holds for the project's machine. */
  | { kind: "offered"; turn: string; changes: ChangeSummary }
  | { kind: "withheld"; files: Skipped[] }
  | { kind: "end"; summary: Summary | null; reports: Report[]; isOwn: boolean };

export interface Summary {
  stopReason: TurnEnd["stopReason"];
  model: string | null;
  seconds: number;
  tokens: number;
  /** In US dollars, unless a model had no price. */
  cost?: number;
}

let keys = 0;

export class Thread {
  readonly items: Item[] = [];
  private readonly calls = new Map<string, number>();

  /** `outputs` has each command's live output, by the key of its item. */
  constructor(readonly outputs = new Map<number, string>()) {}

  update(update: SessionUpdate): void {
    switch (update.sessionUpdate) {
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
    }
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

  /** Gives a call that is shown the content that a permission request has for it. */
  amend({ toolCallId, content }: ToolCallUpdate): void {
    if (this.calls.has(toolCallId)) this.updateCall({ toolCallId, content: content ?? null });
  }

  endCalls(status: "completed" | "failed"): void {
    for (const place of this.calls.values()) {
      const item = this.items[place];
      if (item?.kind === "tool" && isRunning(item.call)) {
        this.items[place] = { ...item, call: { ...item.call, status } };
      }
    }
    // Agents count their ids anew after a restart.
    this.calls.clear();
  }

  protected put(item: Item, replacesLast: boolean): void {
    this.items[this.items.length - Number(replacesLast)] = item;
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
    const key = item?.kind === "tool" ? item.key : ++keys;
    const live = update._meta?.["remote-llm"] as { output?: string } | undefined;
    const whole = ((this.outputs.get(key) ?? "") + (live?.output ?? "")).slice(-WHOLE_OUTPUT_LIMIT);
    if (whole) this.outputs.set(key, whole);
    const call = this.completed(update);
    // The last update has the output as its content, but a long one only in part.
    const isSuperseded = !isRunning(call) && textOf(call).length >= whole.trim().length;
    const output = isSuperseded ? "" : whole.slice(-LIVE_OUTPUT_LIMIT);
    this.items[place] = { kind: "tool", call, output, key };
    this.calls.set(update.toolCallId, place);
  }
}

export function isRunning(call: ToolCallUpdate): boolean {
  return call.status !== "completed" && call.status !== "failed";
}

export function textOf({ content }: ToolCallUpdate): string {
  const blocks = (content ?? []).flatMap((each) => (each.type === "content" ? each.content : []));
  return blocks.flatMap((block) => (block.type === "text" ? block.text : [])).join("\n");
}
