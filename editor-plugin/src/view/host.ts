/** The view's only way out. Its host is the extension, or the user's page. */

import { useEffect, useState } from "preact/hooks";
import type { Actions, ActionsAway, ViewCommand } from "../shared/messages.ts";

export type AnyActions = Actions & ActionsAway;
type Result<Name extends keyof AnyActions> = Awaited<ReturnType<AnyActions[Name]>>;

export interface Host {
  /** The view leaves out what would need an action or a command that its host lacks. */
  offers(action: keyof AnyActions): boolean;
  commands: readonly ViewCommand[];
  call(action: keyof AnyActions, values: unknown[]): Promise<unknown>;
  showEarlier(): void;
}

export let host: Host;

export function setHost(chosen: Host): void {
  host = chosen;
}

/** Gives `undefined` if the action failed. The host has then told the user why. */
export function call<Name extends keyof AnyActions>(
  action: Name,
  ...values: Parameters<AnyActions[Name]>
): Promise<Result<Name> | undefined> {
  return host.call(action, values) as Promise<Result<Name> | undefined>;
}

/** The latest answer to `ask`, which is asked again whenever `key` changes. */
export function useAnswer<Answer>(key: unknown, ask: () => Promise<Answer> | undefined) {
  const [answer, setAnswer] = useState<Answer>();
  useEffect(() => {
    let isCurrent = true;
    void Promise.resolve(ask()).then((value) => isCurrent && setAnswer(value));
    return () => {
      isCurrent = false;
    };
  }, [key]);
  return answer;
}
