/** Which prompts are commands. Nothing of the editor's goes with one. */

import type { AvailableCommand } from "@agentclientprotocol/sdk";

/** Any other text that starts with a slash, such as a route or a comment, is a plain prompt. */
export function isCommand(text: string, agents: AvailableCommand[]): boolean {
  const [word] = text.trim().split(/\s/, 1);
  return isShellCommand(text) || agents.some(({ name }) => word === `/${name}`);
}

/** The gateway decides this. A test holds both to one table, since a draft cannot wait for it. */
export function isShellCommand(text: string): boolean {
  const isTest = /^\s*!\[\[?(?!\S)(?!.*\]\()/.test(text);
  return isTest || /^\s*!(?![[=])/.test(text);
}
