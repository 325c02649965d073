/** The `remote-llm acp` process. All sync and network traffic happens in it. */

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { homedir } from "node:os";
import { setImmediate } from "node:timers/promises";
import type * as acp from "@agentclientprotocol/sdk";
import { JSONRPCClient } from "json-rpc-2.0";
import split from "split2";
import type * as ours from "../shared/contract.ts";
import { CONTRACT_VERSION } from "../shared/contract.ts";
import { MAX_FRAME_MEBIBYTES, meta, type RequestId } from "../shared/rpc.ts";
import { t } from "../shared/words.ts";

type Place = { cwd: string };
type Chat = { sessionId: string };
type Opening = Place & { mcpServers: []; _meta: object };
type Retried = Chat & { turn: string; job: string };
type Options = { configOptions: acp.SessionConfigOption[] };
type Opened = Options & { _meta: { "remote-llm": { me: ours.Me | null } } };

/** Each method's parameters and result. */
interface Methods {
  initialize: [acp.InitializeRequest, unknown];
  "session/new": [Opening, Opened & Chat];
  "session/load": [Opening & Chat, Opened];
  "session/list": [Place & { cursor?: string; _meta: object }, acp.ListSessionsResponse];
  "session/prompt": [acp.PromptRequest, acp.PromptResponse];
  "session/set_config_option": [acp.SetSessionConfigOptionRequest, Options];
  "_session/steering": [
    Chat & { prompt: acp.ContentBlock[]; message: string },
    { outcome: string },
  ];
  "session/close": [Chat & { _meta: object }, unknown];
  "session/delete": [Chat, unknown];
  "_remote-llm/status": [object, ours.Status];
  "_remote-llm/sign_in_start": [object, { code: ours.DeviceCode | null }];
  "_remote-llm/sign_in_finish": [{ code: ours.DeviceCode } | { typed: string }, { token: string }];
  "_remote-llm/files": [Place, { paths: string[] }];
  "_remote-llm/mentions": [Place & { query: string; limit: number }, { names: string[] }];
  "_remote-llm/get": [Chat & Place & { path: string }, unknown];
  "_remote-llm/turns": [Place, { root: string; historyFile: string; turns: ours.Report[] }];
  "_remote-llm/diff": [Place & ours.Selection, { files: ours.FileDiff[] }];
  "_remote-llm/decide": [Place & ours.Selection & ours.Decision, ours.Report];
  "_remote-llm/merge": [Record<"base" | "mine" | "theirs", string>, Merged];
  "_remote-llm/stop_task": [Chat & { task: string }, unknown];
  "_remote-llm/get_ready": [Chat, unknown];
  "_remote-llm/answer_port": [Chat & { port: number; open: boolean }, unknown];
  "_remote-llm/so_far": [Chat, ours.SoFar];
  "_remote-llm/fetch_so_far": [Chat, { fetched: boolean }];
  "_remote-llm/prompts": [Chat, { prompts: ours.PastPrompt[] }];
  "_remote-llm/rewind": [
    Chat & { before: string; scope: ours.RewindScope; force: boolean },
    ours.Rewound,
  ];
  "_remote-llm/undo_rewind": [Chat, ours.Rewound];
  "_remote-llm/fork": [Chat & { before?: string }, ours.Forked];
  "_remote-llm/retry": [Chat & { turn: string; model: string; unasked: boolean }, { job: string }];
  "_remote-llm/compare": [Retried, ours.Comparison];
  "_remote-llm/keep_original": [Retried, unknown];
  "_remote-llm/keep_retry": [Retried & { force: boolean }, ours.Rewound];
  "_remote-llm/personal_offer": [{ again: boolean }, { offer: ours.PersonalOffer | null }];
  "_remote-llm/personal_answer": [{ send: boolean }, unknown];
}

export type Merged = { text: string; clean: boolean };

/** Hears what the bridge says about one chat. */
export interface Follower {
  onUpdate(update: acp.SessionUpdate): void;
  onEvent(event: ours.ChatEvent): void;
  onQuestion(id: RequestId, request: acp.RequestPermissionRequest | acp.ElicitationFormMode): void;
  onWithdrawn(id: RequestId): void;
}

export class Bridge {
  readonly followers = new Map<string, Follower>();
  /** Resolves if the process ends without having been disposed of. */
  readonly died: Promise<ours.Failure>;
  hasEnded = false;

  private readonly process: ChildProcessWithoutNullStreams;
  private readonly client = new JSONRPCClient((frame) => this.write(frame));
  private readonly greeted: Promise<unknown>;

  constructor(
    readonly program: string,
    readonly env: NodeJS.ProcessEnv,
  ) {
    this.process = spawn(program, ["acp"], { env, cwd: homedir(), windowsHide: true });
    void this.read();

    let complaint = "";
    const complain = (text: unknown) => {
      complaint = `${complaint}${text}`.slice(-2000);
    };
    this.process.stderr.on("data", complain);
    this.process.on("error", complain);
    // A write to a process that has ended fails, and `close` reports that end.
    this.process.stdin.on("error", () => {});
    this.died = new Promise((resolve) => {
      this.process.on("close", () => {
        const message = t("The remote-llm program stopped.");
        this.hasEnded = true;
        this.client.rejectAllPendingRequests(message);
        if (!this.process.stdin.writableEnded) resolve({ message, hint: complaint.trim() });
      });
    });

    const hello = {
      protocolVersion: 1,
      clientCapabilities: { elicitation: { form: {} } },
      _meta: meta({ version: CONTRACT_VERSION }),
    };
    this.greeted = Promise.resolve(this.client.request("initialize", hello));
  }

  async request<Method extends keyof Methods>(
    method: Method,
    params: Methods[Method][0],
  ): Promise<Methods[Method][1]> {
    await this.greeted;
    return this.client.request(method, params);
  }

  cancel(sessionId: string): void {
    this.client.notify("session/cancel", { sessionId });
  }

  answer(
    id: RequestId,
    result: acp.RequestPermissionResponse | acp.CreateElicitationResponse,
  ): void {
    this.write({ jsonrpc: "2.0", id, result });
  }

  /** The process exits when its input closes. Running turns go on at the gateway. */
  dispose(): void {
    this.followers.clear();
    this.process.stdin.end();
  }

  private write(frame: object): void {
    if (!this.process.stdin.writable) throw new Error(t("The remote-llm program stopped."));
    const line = Buffer.from(`${JSON.stringify(frame)}\n`);
    // The bridge could not tell which request it refuses.
    if (line.length > MAX_FRAME_MEBIBYTES << 20) {
      throw new Error(t("A message can have at most {0} MiB.", MAX_FRAME_MEBIBYTES));
    }
    this.process.stdin.write(line);
  }

  private async read(): Promise<void> {
    // Node's readline would also split at U+2028, which JSON leaves as it is.
    for await (const line of this.process.stdout.pipe(split())) {
      try {
        const frame = JSON.parse(line);
        this.receive(frame);
        // Whoever waited for a response goes first: it may name the chat of the next frame.
        if (!frame.method) await setImmediate();
      } catch (error) {
        // An agent's updates come as it wrote them, and one of the wrong shape must not end the rest.
        console.error("remote-llm: dropped a frame", error);
      }
    }
  }

  // biome-ignore lint/suspicious/noExplicitAny: the method tells the shape
  private receive(frame: any): void {
    const follower = this.followers.get(frame.params?.sessionId);
    switch (frame.method) {
      case undefined:
        this.client.receive(frame);
        break;
      case "session/update":
        follower?.onUpdate(frame.params.update);
        break;
      case "_remote-llm/event":
        follower?.onEvent(frame.params.event);
        break;
      case "session/request_permission":
      case "elicitation/create":
        follower?.onQuestion(frame.id, frame.params);
        break;
      case "$/cancel_request":
        for (const each of this.followers.values()) each.onWithdrawn(frame.params.requestId);
        break;
    }
  }
}
