/** The prompt that the present user is typing. */

import { randomUUID } from "node:crypto";
import type { Image, Typed } from "../shared/messages.ts";
import type { Memory } from "./memory.ts";
import { Shelf } from "./shelf.ts";

export class Drafts {
  private readonly images: Shelf<Image[]>;

  constructor(
    storage: string,
    private readonly memory: Memory,
  ) {
    this.images = new Shelf(storage, "images");
  }

  async read(): Promise<Typed> {
    const text = this.memory.get("draft");
    return { text, images: (await this.images.get(this.memory.get("imagesKey"))) ?? [] };
  }

  async save({ text, images }: Partial<Typed>): Promise<void> {
    if (text !== undefined) this.memory.set("draft", text);
    if (!images) return;
    const key = this.memory.get("imagesKey") || randomUUID();
    this.memory.set("imagesKey", key);
    await this.images.set(key, images.length > 0 ? images : null);
  }
}
