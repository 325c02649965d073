/** The server and its mock provider, which tests/tests/editor starts, and projects on disk. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";

export const DEADLINE = 25_000;
export const GATEWAY = variable("TEST_GATEWAY");
const ADMIN_API = `${variable("TEST_ADMIN")}/admin/v1`;
const USERS = `${ADMIN_API}/users`;

/** The model waits here for `release`. */
export const HOLD = null;

/** Text, a pause in milliseconds, a hold, reasoning, or a tool call. */
export type Part = string | number | typeof HOLD | { reasoning: string } | ToolCall;
type ToolCall = { tool: string; arguments: object | string };

export function variable(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set; run this through cargo`);
}

export function addUser(fields: object): Promise<{ id: string; token: string }> {
  return send("POST", USERS, fields);
}

export function addGroup(fields: object): Promise<unknown> {
  return send("POST", `${ADMIN_API}/groups`, fields);
}

export function changeUser(id: string, fields: object): Promise<unknown> {
  return send("PATCH", `${USERS}/${id}`, fields);
}

/** Queues the model's next replies. */
export async function script(...replies: Part[][]): Promise<void> {
  for (const reply of replies) await control("reply", reply);
}

/** Has the provider answer its next call with this status. */
export function refuse(status: number): Promise<unknown> {
  return control("refusal", status);
}

/** Waits until none of the user's chats has a turn at the gateway. */
export function turnsEnd(token: string): Promise<void> {
  return eventually(async () => {
    const headers = { authorization: `Bearer ${token}` };
    const { items } = await (await fetch(`${GATEWAY}/v1/chats`, { headers })).json();
    assert(!items.some((chat: { running: boolean }) => chat.running));
  });
}

/** Lets the model go on past the earliest hold. */
export function release(): Promise<unknown> {
  return control("release", null);
}

export function run(command: string): Part {
  return { tool: "run_command", arguments: { command } };
}

export function edit(path: string, before: string, after: string): Part {
  return { tool: "edit_file", arguments: { path, old_text: before, new_text: after } };
}

/** All that the model was last sent, as JSON. */
export async function lastRequest(): Promise<string> {
  return JSON.stringify(await control("last-request", null));
}

export function setLinkDown(down: boolean): Promise<unknown> {
  return control("link-down", down);
}

/** Waits until `check` no longer throws. */
export async function eventually(check: () => unknown): Promise<void> {
  const end = Date.now() + DEADLINE;
  for (;;) {
    try {
      return void (await check());
    } catch (error) {
      if (Date.now() > end) throw error;
      await setTimeout(50);
    }
  }
}

/** A git repository. */
export class Folder {
  readonly root: string;

  constructor(root: string, files: Record<string, string>) {
    this.root = root;
    for (const [path, text] of Object.entries(files)) this.write(path, text);
    execFileSync("git", ["init", "--quiet", "--initial-branch=main", root]);
  }

  write(path: string, text: string | Buffer): void {
    mkdirSync(dirname(join(this.root, path)), { recursive: true });
    writeFileSync(join(this.root, path), text);
  }

  commit(): void {
    const author = ["-c", "user.name=test", "-c", "user.email=test@example.test"];
    execFileSync("git", ["add", "--all"], { cwd: this.root });
    execFileSync("git", [...author, "commit", "--quiet", "--message=Start"], { cwd: this.root });
  }

  read(path: string): string {
    return readFileSync(join(this.root, path), "utf8");
  }

  holds(path: string, pattern: RegExp): Promise<void> {
    return eventually(() => assert.match(this.read(path), pattern));
  }
}

function control(action: string, body: unknown): Promise<unknown> {
  return send("POST", `${variable("TEST_CONTROL")}/${action}`, body);
}

async function send(method: string, address: string, body: unknown) {
  const headers = {
    "content-type": "application/json",
    authorization: `Bearer ${variable("TEST_ADMIN_TOKEN")}`,
  };
  const response = await fetch(address, { method, headers, body: JSON.stringify(body) });
  assert(response.ok, `${address}: ${response.status}`);
  return response.json();
}
