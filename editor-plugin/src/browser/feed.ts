/** What the page has read of a chat's log, over any number of links. Each event counts once. */

import type { SessionConfigOption } from "@agentclientprotocol/sdk";
import type { Event } from "../shared/contract.ts";
import { Questions, type Result } from "../shared/questions.ts";
import type { RequestId } from "../shared/rpc.ts";
import { Transcript } from "../shared/transcript.ts";
import type { Incoming } from "./link.ts";

export class Feed {
  readonly transcript = new Transcript();
  readonly questions = new Questions(this, this.transcript);
  /** The number of the last event. */
  after = 0;
  options: SessionConfigOption[] = [];
  isRunning = false;
  /** How many requests wait for the project's own machine. */
  localRequests = 0;

  /** Until the log confirms an answer, the link may have lost it. */
  private readonly answers = new Map<RequestId, Result>();
  /** The questions that the present link has brought. */
  private readonly offered = new Set<RequestId>();

  constructor(
    private readonly send: (frame: object) => void,
    private readonly onTaken: (message: string) => void,
  ) {}

  /** The gateway offers each open question again. */
  beginReplay(): void {
    this.offered.clear();
  }

  endReplay(isRunning: boolean, options: SessionConfigOption[]): void {
    [this.isRunning, this.options] = [isRunning, options];
    for (const request of this.questions.requests) {
      if (!this.offered.has(request)) this.questions.forget(request);
    }
  }

  receive({ id, method, params }: Incoming): void {
    if (id !== undefined) {
      this.ask(id, params);
      return;
    }
    const number = params?._meta?.["remote-llm"]?.event ?? 0;
    if (number <= this.after) return;
    this.after = number;
    const { update } = params;
    if (method === "_remote-llm/event") this.log(update);
    else if (update.sessionUpdate === "config_option_update") this.options = update.configOptions;
    else this.transcript.update(update);
  }

  answer(id: RequestId, result: Result): void {
    this.answers.set(id, result);
    this.send({ id, result });
  }

  private ask(id: RequestId, params: Incoming["params"]): void {
    const result = this.answers.get(id);
    const isShown = this.questions.requests.includes(id);
    this.offered.add(id);
    if (result) this.send({ id, result });
    // In an agent's `_meta`, a request could pose as one of the developer's machine.
    else if (!isShown) this.questions.add(id, { ...params, _meta: null });
  }

  private log(event: Event): void {
    const { transcript } = this;
    switch (event.kind) {
      case "turnStarted":
        this.isRunning = true;
        this.onTaken(event.turn);
        break;
      case "steered":
        this.onTaken(event.message);
        break;
      case "changesOffered":
        if (transcript.running) {
          transcript.items.push({ kind: "offered", turn: transcript.running.turn, changes: event });
        }
        break;
      case "localRequests":
        this.localRequests = event.waiting;
        break;
      case "permissionSettled":
        this.questions.forget(event.request);
        this.answers.delete(event.request);
        break;
      case "turnEnded":
        [this.isRunning, this.localRequests] = [false, 0];
        this.questions.clear();
        this.answers.clear();
        break;
    }
    transcript.log({ type: "log", ...event });
  }
}
