/** What outlives a reload of the window, in the editor's storage for the workspace. */

import { isDeepStrictEqual } from "node:util";
import type { Memento } from "vscode";
import type { Wishes } from "./chat.ts";
import type { SavedOutbox } from "./outbox.ts";

export interface SavedChat {
  folder: string | null;
  id: string | null;
  outbox: SavedOutbox;
}

/** A file, or one of its hunks, that the user has looked at and keeps. */
export interface Kept {
  cwd: string;
  number: number;
  /** Another repository in the same folder counts its turns anew. Older marks lack this. */
  turn?: string | null;
  path: string;
  hunk?: number;
}

/** Each user of each gateway has their own. */
const PERSONAL = {
  /** The last is the one that is shown. */
  chats: [] as SavedChat[],
  wishes: {} as Wishes,
  draft: "",
  /** Names the draft's images, which are too large to be kept here. */
  imagesKey: "",
};

const EMPTY = { ...PERSONAL, sidebarIsOpen: false, kept: [] as Kept[], timeZone: "" };

type Stored = typeof EMPTY;

/** The format is part of each key, so another version's values are neither read nor overwritten.
 * Format 2 has the user in the keys of personal values, where format 1 had nobody. */
export class Memory {
  user = "";
  private readonly values = new Map<string, unknown>();

  constructor(private readonly storage: Pick<Memento, "get" | "update">) {}

  /** What format 1 stored goes to the first who is signed in. */
  switchTo(user: string): void {
    this.user = user;
    for (const name of Object.keys(PERSONAL) as (keyof Stored)[]) {
      const value = this.storage.get<Stored[typeof name]>(`${name}.1`);
      if (value === undefined) continue;
      this.set(name, value);
      void this.storage.update(`${name}.1`, undefined);
    }
  }

  get<Name extends keyof Stored>(name: Name): Stored[Name] {
    const key = this.keyOf(name);
    return (this.values.get(key) as Stored[Name]) ?? this.storage.get(key, EMPTY[name]);
  }

  /** Cheap when nothing has changed, which is nearly always. */
  set<Name extends keyof Stored>(name: Name, value: Stored[Name]): void {
    if (isDeepStrictEqual(value, this.get(name))) return;
    this.values.set(this.keyOf(name), value);
    void this.storage.update(this.keyOf(name), value);
  }

  private keyOf(name: keyof Stored): string {
    return name in PERSONAL ? `${name}.2 ${this.user}` : `${name}.1`;
  }
}
