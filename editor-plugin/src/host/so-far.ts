/** What the turn that runs has changed in the sandbox, and the project does not have yet. */

import { setTimeout } from "node:timers/promises";
import type { SessionUpdate } from "@agentclientprotocol/sdk";
import type { FileDiff } from "../shared/contract.ts";
import type { ChatState } from "../shared/messages.ts";
import type { Bridge } from "./bridge.ts";

/** Each look is a scan on the server, and a turn that ends at once needs none. */
const PAUSE_MILLISECONDS = 1000;

export class SoFar {
  files: FileDiff[] = [];
  private leftOut = 0;
  private isAwaited = false;
  /** Lets a look see that its answer is out of date. */
  private looks = 0;

  constructor(
    private readonly bridge: Bridge,
    /** Nothing while no turn runs. */
    private readonly runningIn: () => string | null,
    private readonly onChanged: () => void,
  ) {}

  get state(): ChatState["soFar"] {
    const files = this.files.map(({ path, kind, added, removed }) => ({
      path,
      kind,
      added,
      removed,
    }));
    return { files, count: files.length + this.leftOut };
  }

  /** Looks again after a tool call has ended. */
  async follow(update: SessionUpdate): Promise<void> {
    const hasEnded = "status" in update && ["completed", "failed"].includes(update.status ?? "");
    if (!hasEnded || this.isAwaited) return;
    this.isAwaited = true;
    await setTimeout(PAUSE_MILLISECONDS);
    this.isAwaited = false;
    // Nobody asked for this, and the chat shows a lost link itself.
    await this.look().catch((error) => console.error("remote-llm: no changes so far", error));
  }

  async look(): Promise<void> {
    const sessionId = this.runningIn();
    if (!sessionId) return;
    const look = ++this.looks;
    const { files, leftOut } = await this.bridge.request("_remote-llm/so_far", { sessionId });
    if (look !== this.looks) return;
    this.files = files;
    this.leftOut = leftOut;
    this.onChanged();
  }

  /** Says whether there was anything. It comes as a card. */
  async fetch(): Promise<boolean> {
    const sessionId = this.runningIn();
    if (!sessionId) return false;
    return (await this.bridge.request("_remote-llm/fetch_so_far", { sessionId })).fetched;
  }

  clear(): void {
    this.looks += 1;
    this.files = [];
    this.leftOut = 0;
  }
}
