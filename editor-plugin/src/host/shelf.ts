/** Values in files of their own. Unlike the editor's storage, a write is on disk at once and every
 * window sees it, however the window that made it ends. */

import { createHash, randomUUID } from "node:crypto";
import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";

/** It is part of the folder's name, so another version's values are neither read nor overwritten. */
const FORMAT = 1;
const KEPT_MILLISECONDS = 180 * 24 * 60 * 60 * 1000;

export class Shelf<Value> {
  private readonly folder: string;
  private work: Promise<unknown>;

  constructor(storage: string, name: string) {
    this.folder = join(storage, `${name}.${FORMAT}`);
    // Another window may sweep at the same time.
    this.work = this.sweep().catch(() => {});
  }

  get(key: string): Promise<Value | null> {
    const read = async () => JSON.parse(await readFile(this.pathOf(key), "utf8"));
    return this.inOrder(read).catch(() => null);
  }

  set(key: string, value: Value | null): Promise<void> {
    return this.inOrder(async () => {
      if (value === null) return rm(this.pathOf(key), { force: true });
      const temporary = join(this.folder, randomUUID());
      await mkdir(this.folder, { recursive: true, mode: 0o700 });
      await writeFile(temporary, JSON.stringify(value), { mode: 0o600 });
      await rename(temporary, this.pathOf(key));
    });
  }

  private inOrder<Result>(step: () => Promise<Result>): Promise<Result> {
    const done = this.work.then(step, step);
    this.work = done;
    return done;
  }

  private pathOf(key: string): string {
    return join(this.folder, digest(key));
  }

  private async sweep(): Promise<void> {
    for (const name of await readdir(this.folder)) {
      const path = join(this.folder, name);
      if ((await stat(path)).mtimeMs < Date.now() - KEPT_MILLISECONDS) await rm(path);
    }
  }
}

export function digest(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}
