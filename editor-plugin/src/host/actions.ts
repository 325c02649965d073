/** What a view can ask for. Names and addresses may come from an agent, so they are checked here. */

import * as vscode from "vscode";
import { type Actions, VIEW_COMMANDS } from "../shared/messages.ts";
import { isWebAddress, plainOutput } from "../shared/text.ts";
import { t } from "../shared/words.ts";
import { typedIn } from "./outbox.ts";
import type { Parts } from "./parts.ts";
import type { Project } from "./project.ts";

export function actionsFor(parts: Parts): Actions {
  const { account, chats, context, diffs, drafts, orphans, personal, review, snapshots, timeline } =
    parts;
  // A prompt with mentions takes a scan, and a later one must not pass it.
  let last: Promise<unknown> = Promise.resolve();
  return {
    signIn: (gateway, token) => account.signIn(gateway, token),
    adoptCliLogin: () => account.switchTo("cli"),
    signOut: () => account.switchTo(null),
    reconnect: () => account.connect(),
    refresh: () => chats.refresh(),

    async send(draft) {
      const chat = chats.shown;
      const prepared = Promise.all([context.prompt(draft), context.mentions(draft.text), last]);
      last = prepared.catch(() => {});
      const [prompt, mentions] = await prepared;
      for (const { path } of mentions.filter(({ uploaded }) => !uploaded)) {
        const text = t("{0} is not uploaded, so the agent cannot read your file.", path);
        chat.transcript.log({ type: "log", kind: "notice", text });
      }
      chat.send(prompt, draft.queues);
      return true;
    },
    readDraft: () => drafts.read(),
    saveDraft(part) {
      if (part.text !== undefined) chats.current?.followTyping(part.text);
      return drafts.save(part);
    },
    stop: () => chats.shown.stop(),
    async unqueue(id) {
      const prompt = await chats.shown.withdraw(id);
      return prompt ? typedIn(prompt) : null;
    },
    resumeQueue() {
      chats.shown.outbox.paused = false;
      chats.shown.advance();
    },
    answer: (question, answer) => chats.shown.answer(question, answer),
    async stopTask(task) {
      const { bridge, id } = chats.shown;
      await bridge.request("_remote-llm/stop_task", { sessionId: id ?? "", task });
    },
    openPort: (port) => chats.shown.ports.open(chats.shown.id ?? "", port),
    async dismissPort(port) {
      const chat = chats.shown;
      await chat.ports.dismiss(chat.id ?? "", port);
      chat.advance();
    },
    keepAttempt: (side) => timeline.keep(side),
    answerPersonal: (send) => personal.answer(send),
    setOption: (id, value) => chats.setOption(id, value),

    async run(command, about) {
      if (!VIEW_COMMANDS.includes(command)) return;
      await vscode.commands.executeCommand(`remoteLlm.${command}`, about);
    },
    // The list only decorates an empty chat, which shows its own connection state.
    pastChats: () => chats.past().catch(() => null),
    openChat: (id) => chats.openPast(id),
    async chooseFolder() {
      const placeHolder = t("Start a chat in this folder");
      const folder = await vscode.window.showWorkspaceFolderPick({ placeHolder });
      if (folder) chats.startNew(folder);
    },
    followEditor: () => chats.startNew(context.folder),

    findFiles: async (query) => (await chats.current?.project?.suggest(query)) ?? [],
    mentions: (text) => context.mentions(text),
    async localNames(names) {
      const project = chats.current?.project;
      const places = await Promise.all(names.map((name) => project?.find(name)));
      const files = names.flatMap((name, index) => {
        const place = places[index];
        return place?.isFile ? [[name, project?.paths.shown(name, place.path)]] : [];
      });
      return Object.fromEntries(files);
    },
    openFile: (name) => openFile(chats.project, name),
    async openLink(address) {
      if (isWebAddress(address)) await vscode.env.openExternal(vscode.Uri.parse(address, true));
    },
    openText: (name, text) => snapshots.show(name, text),
    openOutput: (key) =>
      snapshots.show("output.log", plainOutput(chats.shown.transcript.outputs.get(key) ?? "")),
    async openSoFar(path) {
      const file = chats.shown.soFar.files.find((file) => file.path === path);
      if (file) await snapshots.showSoFar(file);
    },
    copy: async (text) => vscode.env.clipboard.writeText(text),

    openDiff: (number, path) => diffs.open(chats.project, number, path),
    choose: (selection, choice) => review.choose(chats.project, selection, choice),
    async fetchFile(path) {
      const { project, shown } = chats;
      const params = { cwd: project.cwd, sessionId: shown.id ?? "", path };
      await project.bridge.request("_remote-llm/get", params);
      await openFile(project, project.paths.local(path));
    },
    openChanged: (path) => openFile(chats.project, chats.project.paths.local(path)),
    rescue: (path, how) => orphans.rescue(chats.project, path, how),
  };
}

async function openFile(project: Project, name: string): Promise<void> {
  const place = await project.find(name);
  if (!place) throw new Error(t("{0} is not in the project.", name));
  const line = place.line === undefined ? undefined : Math.max(0, place.line - 1);
  const options = line === undefined ? {} : { selection: new vscode.Range(line, 0, line, 0) };
  const command = place.isFile ? "vscode.open" : "revealInExplorer";
  await vscode.commands.executeCommand(command, project.uriOf(place.path), options);
}
