/** The extension as the view's host: messages to it and from it. */

import { type Actions, type FromView, type ToView, VIEW_COMMANDS } from "../shared/messages.ts";
import type { Host } from "./host.ts";

declare function acquireVsCodeApi(): { postMessage(message: FromView): void };

const editor = acquireVsCodeApi();
const waiting = new Map<number, (value: unknown) => void>();
let calls = 0;

listen("result", ({ id, value, failed }) => {
  waiting.get(id)?.(failed ? undefined : value);
  waiting.delete(id);
});

export const extension: Host = {
  offers: isOffered,
  commands: VIEW_COMMANDS,
  async call(action, values) {
    if (!isOffered(action)) return undefined;
    const id = ++calls;
    post({ type: "call", id, action, values });
    return new Promise((resolve) => waiting.set(id, resolve));
  },
  showEarlier: () => post({ type: "earlier" }),
};

export function post(message: FromView): void {
  editor.postMessage(message);
}

export function listen<Type extends ToView["type"]>(
  type: Type,
  listener: (message: ToView & { type: Type }) => void,
): void {
  addEventListener("message", ({ data }) => data.type === type && listener(data));
}

function isOffered(action: string): action is keyof Actions {
  return action !== "openTurnDiff";
}
