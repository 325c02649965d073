/** A chat's model, mode, effort and its agent's own options. */

import type { SessionConfigOption } from "@agentclientprotocol/sdk";
import type { Bridge } from "./bridge.ts";

export type Values = Record<string, string>;

export class Options {
  /** What the pickers show. */
  all: SessionConfigOption[] = [];
  /** The ids of those that were changed during the turn that runs. */
  readonly deferred = new Set<string>();
  /** The gateway has other values for a moment, which the pickers do not show. */
  private isLent = false;

  constructor(private readonly bridge: Bridge) {}

  get values(): Values {
    return Object.fromEntries(this.all.map(({ id, currentValue }) => [id, String(currentValue)]));
  }

  follow(options: SessionConfigOption[]): void {
    if (!this.isLent) this.all = options;
  }

  async set(sessionId: string, configId: string, value: string): Promise<void> {
    this.all = await this.request(sessionId, configId, value);
  }

  /** Has one prompt run with other values. The bridge keeps options and prompts in their order. */
  async lend<Result>(sessionId: string, other: Values, prompt: () => Promise<Result>) {
    const { values } = this;
    // An effort belongs to its model, so the model goes first.
    const ids = Object.keys(other).toSorted((one, two) => +(two === "model") - +(one === "model"));
    if (ids.every((id) => other[id] === values[id])) return prompt();
    this.isLent = true;
    let running: Promise<Result>;
    try {
      for (const id of ids) await this.request(sessionId, id, other[id] ?? "");
      running = prompt();
      running.catch(() => {});
    } finally {
      const now = this.values;
      const back = ids.flatMap((id) => (id in now ? this.set(sessionId, id, now[id] ?? "") : []));
      await Promise.all(back).finally(() => {
        this.isLent = false;
      });
    }
    return running;
  }

  private async request(sessionId: string, configId: string, value: string) {
    const params = { sessionId, configId, value };
    return (await this.bridge.request("session/set_config_option", params)).configOptions;
  }
}
