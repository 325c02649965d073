/** What the editor adds to a prompt: the active file, its selection and problems, and mentions. */

import { randomUUID } from "node:crypto";
import type { ContentBlock } from "@agentclientprotocol/sdk";
import * as vscode from "vscode";
import { isCommand } from "../shared/commands.ts";
import { mention, mentionsIn } from "../shared/mentions.ts";
import type { Draft, EditorContext, Mention } from "../shared/messages.ts";
import { t } from "../shared/words.ts";
import type { Chats } from "./chats.ts";
import type { Prompt } from "./outbox.ts";
import type { Project } from "./project.ts";

const MAX_SELECTION_CHARACTERS = 100_000;
const MAX_PROBLEMS = 50;

export class Context {
  state: EditorContext | null = null;

  private readonly changed = new vscode.EventEmitter<void>();
  readonly onChanged = this.changed.event;
  private editor = vscode.window.activeTextEditor;
  private project: Project | null = null;
  private uploaded = { uri: "", is: false };
  private readonly watchers: vscode.Disposable;

  constructor(private readonly chats: Chats) {
    const update = () => this.update();
    this.watchers = vscode.Disposable.from(
      vscode.window.onDidChangeActiveTextEditor(update),
      vscode.window.onDidChangeVisibleTextEditors(update),
      vscode.window.onDidChangeTextEditorSelection(update),
      vscode.languages.onDidChangeDiagnostics(update),
      chats.onChanged(() => this.project === (chats.current?.project ?? null) || update()),
    );
  }

  /** The folder of the file that the user was last in. */
  get folder(): vscode.WorkspaceFolder | undefined {
    return this.editor && vscode.workspace.getWorkspaceFolder(this.editor.document.uri);
  }

  async prompt({ text, images, withFile, withProblems }: Draft): Promise<Prompt> {
    const { project, editor, state } = this;
    const blocks: ContentBlock[] = text ? [{ type: "text", text }] : [];
    if (project && !isCommand(text, this.chats.shown.transcript.commands)) {
      const file = editor && state?.inProject ? { editor, path: state.path } : null;
      const selected = file && withFile ? [selection(project, file.path, file.editor)] : [];
      const listed = file && withProblems ? [problems(project, file.path, file.editor)] : [];
      const readable = (await this.mentions(text)).filter(({ uploaded }) => uploaded);
      const links = readable.map(({ path }) => link(path, project.paths.promptUri(path)));
      blocks.push(...selected, ...listed, ...links);
    }
    blocks.push(...images.map((image) => ({ type: "image" as const, ...image })));
    return { id: randomUUID(), text, blocks };
  }

  /** The files of the project that the text names with `@`. */
  async mentions(text: string): Promise<Mention[]> {
    const { project } = this;
    if (!project) return [];
    const places = await Promise.all(mentionsIn(text).map((name) => project.find(name)));
    const paths = [...new Set(places.flatMap((place) => place?.path ?? []))];
    return Promise.all(
      paths.map(async (path) => ({ path, uploaded: await project.isUploaded(path) })),
    );
  }

  /** The text that mentions a file of the Explorer, or the editor's file with its selection. */
  mention(uri = this.editor?.document.uri): string {
    const path = uri && this.project?.pathOf(uri);
    if (!path || !this.project) throw new Error(t("That file is not in this chat's project."));
    const name = this.project.paths.nameOf(path);
    const lines = String(this.editor?.document.uri) === String(uri) && linesOf(this.editor);
    return `${mention(lines ? `${name}:${lines}` : name)} `;
  }

  dispose(): void {
    this.watchers.dispose();
  }

  private update(): void {
    // With the chat in a tab, no text editor is active while the user types a prompt.
    const { activeTextEditor, visibleTextEditors } = vscode.window;
    const candidates = [activeTextEditor, visibleTextEditors.find((each) => each === this.editor)];
    this.editor = candidates.find((editor) => editor?.document.uri.scheme === "file");
    const project = this.chats.current?.project ?? null;
    if (project !== this.project) this.uploaded = { uri: "", is: false };
    this.project = project;
    this.state = this.describe();
    this.changed.fire();
  }

  private describe(): EditorContext | null {
    const { project, editor, folder } = this;
    if (!project || !editor) return null;
    const { uri } = editor.document;
    const path = project.pathOf(uri);
    if (path === null) {
      const name = vscode.workspace.asRelativePath(uri, false);
      return folder ? { inProject: false, path: name, folder: folder.name } : null;
    }
    if (this.uploaded.uri !== String(uri)) void this.askIfUploaded(project, path, String(uri));
    const problems = problemsOf(editor).length;
    return { inProject: true, path, lines: linesOf(editor), problems, uploaded: this.uploaded.is };
  }

  /** Until the answer is yes, the file may be a secret, and is not attached unasked. */
  private async askIfUploaded(project: Project, path: string, uri: string): Promise<void> {
    const uploaded = { uri, is: false };
    this.uploaded = uploaded;
    uploaded.is = await project.isUploaded(path);
    this.update();
  }
}

function linesOf(editor: vscode.TextEditor | undefined): string | null {
  if (!editor || editor.selection.isEmpty) return null;
  const { start, end } = editor.selection;
  const last = end.character === 0 ? end.line : end.line + 1;
  return last === start.line + 1 ? `${last}` : `${start.line + 1}-${last}`;
}

function selection(project: Project, path: string, editor: vscode.TextEditor): ContentBlock {
  const lines = linesOf(editor);
  const uri = project.paths.promptUri(path, lines ? `#L${lines.replace("-", "-L")}` : "");
  const text = editor.document.getText(editor.selection);
  const isEmbedded = lines && text.length <= MAX_SELECTION_CHARACTERS;
  return isEmbedded ? { type: "resource", resource: { uri, text } } : link(path, uri);
}

function problemsOf(editor: vscode.TextEditor): vscode.Diagnostic[] {
  const all = vscode.languages.getDiagnostics(editor.document.uri);
  return all.filter(({ severity }) => severity <= vscode.DiagnosticSeverity.Warning);
}

function problems(project: Project, path: string, editor: vscode.TextEditor): ContentBlock {
  const worst = problemsOf(editor).sort((one, other) => one.severity - other.severity);
  const lines = worst.slice(0, MAX_PROBLEMS).map(({ range: { start }, severity, message }) => {
    const kind = vscode.DiagnosticSeverity[severity].toLowerCase();
    return `${path}:${start.line + 1}:${start.character + 1}: ${kind}: ${message}`;
  });
  const text = `The editor reports these problems:\n${lines.join("\n")}`;
  return { type: "resource", resource: { uri: project.paths.promptUri(path, "#problems"), text } };
}

function link(name: string, uri: string): ContentBlock {
  return { type: "resource_link", name, uri };
}
