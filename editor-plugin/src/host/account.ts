/** Signing in, and keeping a bridge running while signed in. */

import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import type { Failure, Status } from "../shared/contract.ts";
import type { AccountState } from "../shared/messages.ts";
import { failureOf } from "../shared/rpc.ts";
import { t } from "../shared/words.ts";
import { Bridge } from "./bridge.ts";
import { type Credential, Credentials, environmentFor } from "./credentials.ts";
import { warn } from "./notifications.ts";
import { findProgram } from "./program.ts";
import { obtainToken } from "./sign-in.ts";

const RETRY_MILLISECONDS = 5000;

export class Account {
  state: AccountState = { phase: "starting" };
  /** There is one exactly while the state is `ready`. */
  bridge: Bridge | null = null;

  private readonly changed = new vscode.EventEmitter<void>();
  readonly onChanged = this.changed.event;
  private readonly credentials: Credentials;
  private readonly watcher: vscode.Disposable;
  private retry: NodeJS.Timeout | undefined;
  /** Lets an attempt to connect see that a later one has taken over. */
  private attempts = 0;
  private tried: unknown;

  constructor(private readonly context: vscode.ExtensionContext) {
    this.credentials = new Credentials(context.secrets);
    // Another window may sign in or out.
    const follow = () => this.follow();
    this.watcher = vscode.Disposable.from(
      vscode.workspace.onDidChangeConfiguration(follow),
      context.secrets.onDidChange(follow),
    );
  }

  async connect(): Promise<void> {
    const attempt = ++this.attempts;
    const wanted = await this.wanted();
    const { gateway, credential } = wanted;
    this.tried = wanted;
    const { bridge, status } = await this.probe(credential ?? "cli");
    const { failure, me } = status;
    const isReady = credential && !failure;
    if (attempt !== this.attempts || !isReady) bridge?.dispose();
    if (attempt !== this.attempts) return;

    if (isReady) {
      this.enter({ phase: "ready", user: `${status.gateway} ${me?.name}` }, bridge);
      if (bridge) void this.replaceWhenDead(bridge);
    } else if (failure && (!bridge || (credential && isPassing(failure)))) {
      this.enter({ phase: "broken", failure });
    } else {
      const cliLogin = me && status.gateway ? { name: me.name, gateway: status.gateway } : null;
      this.enter({ phase: "signedOut", gateway, failure: credential && failure, cliLogin });
    }
  }

  /** With nothing `typed`, a browser opens. Saves nothing unless the gateway accepts the token. */
  async signIn(address: string, typed: string): Promise<Failure | null> {
    const credential = { gateway: address.trim(), token: "" };
    if (!credential.gateway) return { message: t("Enter the gateway's address.") };
    let helper: Bridge | undefined;
    try {
      helper = await this.startBridge(credential);
      credential.token = (await obtainToken(helper, typed.trim())) ?? "";
    } catch (error) {
      return failureOf(error);
    } finally {
      helper?.dispose();
    }
    if (!credential.token) return { message: t("The sign-in was cancelled.") };
    const { bridge, status } = await this.probe(credential);
    bridge?.dispose();
    if (status.failure) return status.failure;
    await this.remember(credential);
    await settings().update("gatewayUrl", credential.gateway, vscode.ConfigurationTarget.Global);
    await this.follow({ orRetry: true });
    return null;
  }

  /** Takes the command's login, or with `null` signs out. */
  async switchTo(credential: "cli" | null): Promise<void> {
    await this.remember(credential);
    await this.follow({ orRetry: true });
  }

  dispose(): void {
    this.attempts += 1;
    clearTimeout(this.retry);
    this.watcher.dispose();
    this.bridge?.dispose();
  }

  /** One that dies soon after its start may do so again, so the next waits and the user is told. */
  private async replaceWhenDead(bridge: Bridge): Promise<void> {
    const since = Date.now();
    const failure = await bridge.died;
    if (Date.now() - since < RETRY_MILLISECONDS) return this.enter({ phase: "broken", failure });
    console.error("remote-llm:", failure.message, failure.hint);
    this.enter({ phase: "starting" });
    await this.connect();
  }

  /** One sign-in is heard of in several ways, and must not restart a bridge that has it already. */
  private async follow({ orRetry = false } = {}): Promise<void> {
    const isNew = !isDeepStrictEqual(await this.wanted(), this.tried);
    if (isNew || (orRetry && !this.bridge)) await this.connect();
  }

  private async wanted() {
    const gateway = configuredGateway();
    const credential = await this.credentials.for(gateway);
    return { gateway, credential, caCertificate: settings().get("caCertificate") };
  }

  private async remember(credential: Credential | null): Promise<void> {
    if (await this.credentials.save(credential)) return;
    void warn(t("Secret Storage is not available, so this lasts until the window closes."));
  }

  private async startBridge(credential: Credential): Promise<Bridge> {
    const login = credential === "cli" ? { gateway: configuredGateway() } : credential;
    const connection = { ...login, caCertificate: settings().get("caCertificate", "").trim() };
    const program = await findProgram(this.context.extensionPath);
    return new Bridge(program, environmentFor(connection, process.env));
  }

  private async probe(credential: Credential): Promise<{ bridge: Bridge | null; status: Status }> {
    let bridge: Bridge | undefined;
    try {
      bridge = await this.startBridge(credential);
      const status = await bridge.request("_remote-llm/status", {});
      if (credential !== "cli" && status.failure?.kind === "unauthorized") {
        // The bridge's own hint is for the terminal.
        const message = t(
          "The gateway does not accept this token. Sign in again, or ask your admin.",
        );
        status.failure = { kind: "unauthorized", message };
      }
      return { bridge, status };
    } catch (error) {
      bridge?.dispose();
      const failure = failureOf(error);
      return { bridge: null, status: { gateway: null, me: null, models: [], failure } };
    }
  }

  private enter(state: AccountState, bridge: Bridge | null = null): void {
    clearTimeout(this.retry);
    if (state.phase === "broken") this.retry = setTimeout(() => this.connect(), RETRY_MILLISECONDS);
    this.bridge?.dispose();
    this.bridge = bridge;
    this.state = state;
    this.changed.fire();
  }
}

/** The setting has machine scope, so the editor ignores a workspace's value. */
export function configuredGateway(): string {
  return settings().get("gatewayUrl", "").trim();
}

export function wantsReview(): boolean {
  return settings().get("review", false);
}

export function settings(): vscode.WorkspaceConfiguration {
  return vscode.workspace.getConfiguration("remoteLlm");
}

function isPassing(failure: Failure): boolean {
  return failure.kind !== "unauthorized" && failure.kind !== "invalid";
}
