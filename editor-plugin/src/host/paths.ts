import { isAbsolute, join, relative, resolve, sep } from "node:path";
import { pathToFileURL } from "node:url";

const SANDBOX_ROOT = "/project/";

/** Between local paths and the project's own, which are relative to its root and use `/`. */
export class ProjectPaths {
  constructor(
    private readonly root: string,
    /** The open folder, which may lie below the root. */
    private readonly folder = root,
  ) {}

  /** Nothing for a place outside the project. */
  ofLocal(path: string): string | null {
    const rest = relative(this.root, path);
    const parts = rest.split(sep);
    return parts[0] === ".." || isAbsolute(rest) ? null : parts.join("/");
  }

  /** What a name in a message may stand for, the likeliest first. It is local, relative to the
   * open folder or the root, or as the agent's sandbox has it. */
  ofName(name: string): string[] {
    const places = [resolve(this.folder, name), resolve(this.root, name)];
    if (name.startsWith(SANDBOX_ROOT)) places.push(this.local(name.slice(SANDBOX_ROOT.length)));
    return [...new Set(places.flatMap((place) => this.ofLocal(place) || []))];
  }

  /** The name that stands for this path before any other. */
  nameOf(path: string): string {
    return this.folder === this.root
      ? path
      : relative(this.folder, this.local(path)).split(sep).join("/") || ".";
  }

  /** How to show a name that stands for `path`. Only the sandbox's own form is replaced. */
  shown(name: string, path: string): string {
    const remote = SANDBOX_ROOT + path;
    return name.startsWith(remote) ? this.nameOf(path) + name.slice(remote.length) : name;
  }

  local(path: string): string {
    return join(this.root, path);
  }

  promptUri(path: string, fragment = ""): string {
    return pathToFileURL(this.local(path)).href + fragment;
  }
}
