/** The bridge and the gateway word their failures for a terminal. This words them for the editor. */

import type { Failure } from "./contract.ts";
import { moment, type Phrase, t } from "./words.ts";

/** A command or an option of the client. The server's own commands are for its operator. */
const TERMINAL = /`remote-llm[ `]|`jobs |(?:^|[\s`])--[a-z]/;

const IN_THE_EDITOR: [named: RegExp, hint: Phrase][] = [
  [/`remote-llm login/, "Sign in again. You may need a new token from your admin."],
  [/`remote-llm models/, "Choose another model below the prompt."],
  [/`remote-llm chats` lists (the|this)/, "Chat History lists this project's chats."],
  [/`remote-llm diff/, "Open the file from its turn's card again."],
  [/--ca-cert/, "The setting remoteLlm.caCertificate names a PEM file of certificates to trust."],
  [/pass --force to replace/, "Move your file away, and fetch it again."],
  [/--no-sync/, "Open a project's own folder, or chat in a window without a folder."],
];

export function forEditor({ message, hint = "", kind }: Failure): Failure {
  const [, own] = IN_THE_EDITOR.find(([named]) => named.test(hint)) ?? [];
  const rest = TERMINAL.test(hint) ? withoutCommands(hint) || t("In a terminal: {0}", hint) : hint;
  return { message: withLocalTimes(message), hint: own ? t(own) : rest, kind };
}

export function withLocalTimes(text: string): string {
  const time = /(\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC([+-]\d\d:\d\d)?/g;
  return text.replace(time, (_, day, clock, offset = "Z") => moment(`${day}T${clock}${offset}`));
}

function withoutCommands(hint: string): string {
  const clauses = hint.replace(/ \(`remote-llm [^)]*\)/g, "").split(/(?=; |, or |, then )/);
  const kept = clauses.filter((clause) => !TERMINAL.test(clause));
  return kept.join("").replace(/^(; |, or |, then )/, "");
}
