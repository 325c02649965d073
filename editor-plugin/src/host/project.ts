/** A workspace folder as the bridge sees it: its root, the files that travel, and its turns. */

import { unwatchFile, watchFile } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import type { Report } from "../shared/contract.ts";
import { type Place, parsePlace } from "../shared/mentions.ts";
import { hasMarkers } from "../shared/text.ts";
import type { Bridge } from "./bridge.ts";
import { ProjectPaths } from "./paths.ts";

/** Listing is a scan, so one list serves a burst of keys or cursor moves. */
const LIST_MILLISECONDS = 10_000;
const SUGGESTIONS = 30;
const WATCH_MILLISECONDS = 500;

export class Project {
  /** The undo history, oldest first. A report that has not changed stays the same object. */
  reports: Report[] = [];

  private list: { paths: Promise<Set<string>>; until: number } | null = null;
  private reading: Promise<void> = Promise.resolve();
  private readonly watchers: vscode.Disposable;

  private constructor(
    readonly bridge: Bridge,
    readonly cwd: string,
    readonly paths: ProjectPaths,
    historyFile: string,
    private readonly onChanged: (project: Project) => void,
  ) {
    const follow = () => this.follow();
    watchFile(historyFile, { interval: WATCH_MILLISECONDS, persistent: false }, follow);
    this.watchers = vscode.Disposable.from(
      { dispose: () => unwatchFile(historyFile, follow) },
      vscode.workspace.onDidSaveTextDocument(() => {
        if (this.reports.some(({ files }) => files.some((file) => file.hasMarkers))) follow();
      }),
    );
  }

  static async open(bridge: Bridge, cwd: string, onChanged: (project: Project) => void) {
    const { root, historyFile, turns } = await bridge.request("_remote-llm/turns", { cwd });
    const project = new Project(bridge, cwd, new ProjectPaths(root, cwd), historyFile, onChanged);
    await project.take(turns);
    return project;
  }

  /** Reads the history again. One reading runs at a time, so an older one never wins. */
  refresh(): Promise<void> {
    const read = async () =>
      this.take((await this.bridge.request("_remote-llm/turns", { cwd: this.cwd })).turns);
    this.reading = this.reading.then(read, read);
    return this.reading;
  }

  /** The same, where nobody waits for it. The user's next action would tell of a failure. */
  follow(): void {
    this.refresh().catch((error) => console.error("remote-llm: cannot read the history", error));
  }

  /** It differs after each turn or decision that writes the file. */
  historyOf(uri: vscode.Uri): string {
    const path = this.pathOf(uri);
    const entries = this.reports.flatMap(({ number, files }) => {
      const file = files.find((file) => file.path === path);
      return file ? [number, file.status, file.appliedHunks, file.added, file.removed] : [];
    });
    return entries.join(" ");
  }

  /** The paths that are uploaded. */
  files(): Promise<Set<string>> {
    if (!this.list || this.list.until < Date.now()) {
      const listed = this.bridge.request("_remote-llm/files", { cwd: this.cwd });
      const paths = listed.then(({ paths }) => new Set(paths));
      this.list = { paths, until: Date.now() + LIST_MILLISECONDS };
    }
    return this.list.paths;
  }

  /** The names that best fit what follows an `@`. */
  async suggest(query: string): Promise<string[]> {
    // The bridge ranks the last list that it gave.
    await this.files();
    const params = { cwd: this.cwd, query, limit: SUGGESTIONS };
    return (await this.bridge.request("_remote-llm/mentions", params)).names;
  }

  /** Whether the file is, or for a folder anything in it. */
  async isUploaded(path: string): Promise<boolean> {
    const isIn = (files: Set<string>) =>
      files.has(path) || [...files].some((file) => file.startsWith(`${path}/`));
    const isListed = () => this.files().then(isIn, () => false);
    if (await isListed()) return true;
    // It may be newer than the list.
    this.list = null;
    return isListed();
  }

  pathOf(uri: vscode.Uri): string | null {
    return uri.scheme === "file" ? this.paths.ofLocal(uri.fsPath) : null;
  }

  uriOf(path: string): vscode.Uri {
    return vscode.Uri.file(this.paths.local(path));
  }

  /** What a name in a message stands for, if it exists and is in the project. */
  async find(name: string): Promise<(Place & { isFile: boolean }) | null> {
    const place = parsePlace(name);
    for (const path of this.paths.ofName(withoutScheme(place.path))) {
      const found = await stat(this.paths.local(path)).catch(() => null);
      if (found) return { ...place, path, isFile: found.isFile() };
    }
    return null;
  }

  dispose(): void {
    this.watchers.dispose();
  }

  private async take(turns: Report[]): Promise<void> {
    for (const file of turns.flatMap(({ files }) => files)) {
      if (file.resolution !== "markers") continue;
      const text = await readFile(this.paths.local(file.path), "utf8").catch(() => "");
      file.hasMarkers = hasMarkers(text);
    }
    if (isDeepStrictEqual(turns, this.reports)) return;
    const known = new Map(this.reports.map((report) => [report.number, report]));
    this.reports = turns.map((report) => {
      const earlier = known.get(report.number);
      return earlier && isDeepStrictEqual(earlier, report) ? earlier : report;
    });
    this.list = null;
    this.onChanged(this);
  }
}

function withoutScheme(name: string): string {
  try {
    return fileURLToPath(name);
  } catch {
    return name;
  }
}
