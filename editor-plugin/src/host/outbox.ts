/** A chat's prompts that have not started yet. None is dropped unless the user drops it. */

import type { ContentBlock } from "@agentclientprotocol/sdk";
import type { Typed } from "../shared/messages.ts";

export interface Prompt {
  /** Also the id of its turn, so that it runs once however many windows send it. */
  id: string;
  text: string;
  blocks: ContentBlock[];
  /** The values that it was queued with, of the options that the user has changed since. */
  options?: Record<string, string>;
}

export interface SavedOutbox {
  waiting: Prompt[];
  paused: boolean;
  /** Format 1 has the number of turns that the chat had then, as its turns had other ids. */
  sent: { prompt: Prompt; turns?: number } | null;
}

export class Outbox {
  waiting: Prompt[] = [];
  /** After a stop or a failure, what was queued may no longer be wanted. */
  paused = false;
  sent: SavedOutbox["sent"] = null;
  /** Messages on their way into the turn that runs. */
  steering: Prompt[] = [];
  private readonly urgent = new Set<Prompt>();

  /** A prompt that is typed during a pause goes first, and the pause holds for the others. */
  add(prompt: Prompt): void {
    this.paused &&= this.waiting.length > 0;
    this.waiting.push(prompt);
    if (this.paused) this.urgent.add(prompt);
  }

  remove(id: string): void {
    this.waiting = this.waiting.filter((prompt) => prompt.id !== id);
    this.steering = this.steering.filter((prompt) => prompt.id !== id);
  }

  /** What is queued keeps these values. What was not sent takes the new ones, as they may be why. */
  keepOptions(earlier: Record<string, string>): void {
    this.waiting = this.waiting.map((prompt) => {
      if (this.urgent.has(prompt)) return prompt;
      const all = Object.entries({ ...earlier, ...prompt.options });
      const kept = all.filter(([id]) => !this.paused || !(id in earlier));
      return { ...prompt, options: Object.fromEntries(kept) };
    });
  }

  take(): Prompt | null {
    const prompt = this.waiting.find((prompt) => !this.paused || this.urgent.has(prompt));
    if (!prompt) return null;
    this.urgent.delete(prompt);
    this.remove(prompt.id);
    this.sent = { prompt };
    return prompt;
  }

  /** The sent prompt is done with. If no turn came of it, it waits again. */
  settle(started: ReadonlySet<string>): void {
    const { sent } = this;
    if (sent && !started.has(sent.prompt.id) && started.size <= (sent.turns ?? Infinity)) {
      this.hold([sent.prompt]);
    }
    this.sent = null;
    this.waiting = this.waiting.filter((prompt) => !started.has(prompt.id));
  }

  /** Puts prompts first that wait for the user's word. */
  hold(prompts: Prompt[]): void {
    this.waiting.unshift(...prompts);
    this.paused ||= prompts.length > 0;
  }

  save(): SavedOutbox {
    return { waiting: [...this.steering, ...this.waiting], paused: this.paused, sent: this.sent };
  }

  restore({ waiting, paused, sent }: SavedOutbox): void {
    Object.assign(this, { waiting: [...waiting], paused, sent });
  }
}

/** What the user typed and pasted, without what the editor added. */
export function typedIn({ text, blocks }: Prompt): Typed {
  const images = blocks.filter((block) => block.type === "image");
  return { text, images: images.map(({ mimeType, data }) => ({ mimeType, data })) };
}

export function withoutFiles(prompt: Prompt): Prompt {
  const blocks = prompt.blocks.filter(({ type }) => type === "text" || type === "image");
  return { ...prompt, blocks };
}
