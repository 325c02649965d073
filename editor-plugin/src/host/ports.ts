/** The sandbox's ports that are offered, and those that are open on this machine. */

import * as vscode from "vscode";
import type { PortEvent } from "../shared/contract.ts";
import type { Port } from "../shared/messages.ts";
import type { Bridge } from "./bridge.ts";

export class Ports {
  private readonly known = new Map<number, Port>();
  /** Those that the user has asked to see, and that are not open yet. */
  private readonly awaited = new Set<number>();

  constructor(private readonly bridge: Bridge) {}

  get all(): Port[] {
    return [...this.known.values()];
  }

  follow(event: PortEvent): void {
    const { port } = event;
    if (event.kind === "offered") this.known.set(port, { port, localPort: null });
    if (event.kind === "withdrawn") this.known.delete(port);
    if (event.kind === "opened") this.known.set(port, { port, localPort: event.localPort });
    if (this.awaited.delete(port) && event.kind === "opened") void browse(event.localPort);
  }

  async open(sessionId: string, port: number): Promise<void> {
    const localPort = this.known.get(port)?.localPort;
    if (localPort) return browse(localPort);
    this.awaited.add(port);
    await this.bridge.request("_remote-llm/answer_port", { sessionId, port, open: true });
  }

  /** One that is open stays open, and only its row goes. */
  async dismiss(sessionId: string, port: number): Promise<void> {
    const isOffered = this.known.get(port)?.localPort === null;
    this.known.delete(port);
    const params = { sessionId, port, open: false };
    if (isOffered) await this.bridge.request("_remote-llm/answer_port", params);
  }
}

/** With a remote workspace, the editor carries the port on to the user's own machine. */
async function browse(localPort: number): Promise<void> {
  const address = vscode.Uri.parse(`http://localhost:${localPort}/`, true);
  await vscode.env.openExternal(await vscode.env.asExternalUri(address));
}
