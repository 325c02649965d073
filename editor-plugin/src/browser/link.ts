/** One WebSocket to a session. It ends by itself when the gateway has stopped answering. */

import { JSONRPCClient } from "json-rpc-2.0";
import type { RequestId } from "../shared/rpc.ts";
import { unreachable } from "./http.ts";

/** A browser cannot ping, so after this much silence the link asks something. */
const SILENCE_MILLISECONDS = 10_000;

/** A request or a notification of the gateway's. */
export interface Incoming {
  id?: RequestId;
  method: string;
  // biome-ignore lint/suspicious/noExplicitAny: the method tells the shape
  params: any;
}

/** A long frame on a slow line is silence too, so each link that is given up makes the next wait longer. */
let patience = SILENCE_MILLISECONDS;

export class Link {
  readonly ended: Promise<void>;
  hasEnded = false;

  private readonly socket: WebSocket;
  private readonly client = new JSONRPCClient((frame) => this.send(frame));
  private readonly early: string[] = [];
  private readonly watch = setInterval(() => this.checkSilence(), 1000);
  private heardAt = Date.now();
  private askedAt: number | null = null;
  private noteEnd = () => {};

  constructor(session: string, receive: (frame: Incoming) => void) {
    this.ended = new Promise((resolve) => {
      this.noteEnd = resolve;
    });
    this.socket = new WebSocket(`${location.origin.replace("http", "ws")}/app/ws/${session}`);
    this.socket.onopen = () => {
      for (const text of this.early.splice(0)) this.socket.send(text);
    };
    this.socket.onclose = () => this.end();
    this.socket.onmessage = ({ data }) => {
      [this.heardAt, this.askedAt] = [Date.now(), null];
      for (const frame of [JSON.parse(data)].flat()) {
        if (frame.method) receive(frame);
        else this.client.receive(frame);
      }
    };
  }

  async request<Result>(method: string, params: object): Promise<Result> {
    try {
      return await this.client.request(method, params);
    } catch (error) {
      throw this.hasEnded ? unreachable() : error;
    }
  }

  /** Resolves once the gateway has handled all that was sent before. */
  async flush(): Promise<void> {
    await this.request("session/list", {});
  }

  send(frame: object): void {
    if (this.hasEnded) throw unreachable();
    const text = JSON.stringify({ jsonrpc: "2.0", ...frame });
    if (this.socket.readyState === WebSocket.CONNECTING) this.early.push(text);
    else this.socket.send(text);
  }

  /** It does not wait for the closing handshake, which a dead line never finishes. */
  end(): void {
    this.hasEnded = true;
    clearInterval(this.watch);
    this.socket.onmessage = null;
    this.socket.close();
    this.client.rejectAllPendingRequests("");
    this.noteEnd();
  }

  private checkSilence(): void {
    const now = Date.now();
    if (this.askedAt === null && now - this.heardAt > SILENCE_MILLISECONDS) {
      this.askedAt = now;
      const noteAnswer = () => {
        if (Date.now() - now < SILENCE_MILLISECONDS) patience = SILENCE_MILLISECONDS;
      };
      this.flush().then(noteAnswer, () => {});
    } else if (this.askedAt !== null && now - this.askedAt > patience) {
      patience *= 2;
      this.end();
    }
  }
}
