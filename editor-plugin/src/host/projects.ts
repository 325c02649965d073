/** The folders that chats have used on the present bridge. */

import * as vscode from "vscode";
import { t } from "../shared/words.ts";
import type { Bridge } from "./bridge.ts";
import { Project } from "./project.ts";

export class Projects {
  private readonly changed = new vscode.EventEmitter<Project>();
  /** A project has opened, or its undo history has changed, whoever changed it. */
  readonly onChanged = this.changed.event;
  private bridge: Bridge | null = null;
  private readonly opening = new Map<string, Promise<Project>>();
  private open: Project[] = [];

  use(bridge: Bridge | null): void {
    for (const project of this.open) project.dispose();
    this.opening.clear();
    this.open = [];
    this.bridge = bridge;
  }

  async at(cwd: string): Promise<Project> {
    const { bridge } = this;
    if (!bridge) throw new Error(t("Open the chat and sign in first."));
    const project = this.opening.get(cwd) ?? this.start(bridge, cwd);
    this.opening.set(cwd, project);
    return project.catch((error) => {
      if (this.opening.get(cwd) === project) this.opening.delete(cwd);
      throw error;
    });
  }

  /** The innermost, as one repository can lie in another. */
  holding(uri: vscode.Uri): Project | undefined {
    const depth = (project: Project) => project.pathOf(uri)?.length ?? 0;
    return this.open.filter(depth).sort((one, other) => depth(one) - depth(other))[0];
  }

  dispose(): void {
    this.use(null);
  }

  private async start(bridge: Bridge, cwd: string): Promise<Project> {
    const project = await Project.open(bridge, cwd, (project) => this.changed.fire(project));
    if (bridge === this.bridge) this.open.push(project);
    else project.dispose();
    this.changed.fire(project);
    return project;
  }
}
