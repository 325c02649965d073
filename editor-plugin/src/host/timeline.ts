/** Going back to an earlier prompt: rewind, fork, and retry with another model. */

import * as vscode from "vscode";
import { needsConsent } from "../shared/choices.ts";
import type { Failure, PastPrompt, RewindScope, Rewound } from "../shared/contract.ts";
import { forEditor } from "../shared/failures.ts";
import { failureOf } from "../shared/rpc.ts";
import { withoutIcons } from "../shared/text.ts";
import { moment, t } from "../shared/words.ts";
import { explained, summary } from "./agreement.ts";
import type { Buffers } from "./buffers.ts";
import type { Chat } from "./chat.ts";
import type { Chats } from "./chats.ts";
import { ask, complain, inform, warn } from "./notifications.ts";

export class Timeline {
  private readonly resumed = new WeakSet<Chat>();

  constructor(
    private readonly chats: Chats,
    private readonly buffers: Buffers,
  ) {
    chats.onChanged(() => {
      const chat = chats.current;
      if (!chat?.isLoaded || chat.connection !== "online" || this.resumed.has(chat)) return;
      this.resumed.add(chat);
      this.resume(chat).catch((error) => console.error("remote-llm: cannot list retries", error));
    });
  }

  /** Gives the text of the prompt that was dropped, for editing. */
  async rewind(turn?: string): Promise<string | undefined> {
    const chat = this.chats.shown;
    const prompt = await choosePrompt(chat, turn, t("Go back to before this prompt"));
    const scope = prompt && (await chooseScope(prompt));
    if (!prompt || !scope) return;
    const params = { ...named(chat), before: prompt.turn, scope };
    const rewound = await this.takeBack(chat, (force) =>
      chat.bridge.request("_remote-llm/rewind", { ...params, force }),
    );
    return rewound.prompt ?? undefined;
  }

  async undoRewind(): Promise<void> {
    const chat = this.chats.shown;
    await this.takeBack(chat, () => chat.bridge.request("_remote-llm/undo_rewind", named(chat)));
  }

  /** Without a turn, the new chat has all of this one. Gives that turn's prompt, for editing. */
  async fork(before?: string): Promise<string | undefined> {
    const chat = this.chats.shown;
    const forked = await chat.bridge.request("_remote-llm/fork", { ...named(chat), before });
    this.chats.openPast(forked.chat, chat.folder);
    return forked.prompt ?? undefined;
  }

  async retry(turn?: string, typedModel?: string): Promise<void> {
    const chat = this.chats.shown;
    if (chat.retry) throw new Error(t("Choose between the last retry's results first."));
    const prompt = await choosePrompt(chat, turn, t("Try this prompt again with another model"));
    if (prompt?.cannotRetry) return complain(prompt.cannotRetry);
    const model = prompt && (typedModel || (await chooseModel(chat)));
    if (!prompt || !model) return;
    const unasked = prompt.mode === "ask";
    const detail = t("A retry runs in a copy of its own, where nobody answers its requests.");
    if (unasked && !(await ask(t("Let its commands run unasked?"), detail, t("Retry")))) return;
    const params = { ...named(chat), turn: prompt.turn, model, unasked };
    const { job } = await chat.bridge.request("_remote-llm/retry", params);
    void this.compare(chat, prompt, job);
  }

  async keep(side: "original" | "retried"): Promise<void> {
    const chat = this.chats.shown;
    if (!chat.retry) return;
    const params = { ...named(chat), turn: chat.retry.turn, job: chat.retry.job };
    if (side === "original") {
      await chat.bridge.request("_remote-llm/keep_original", params);
    } else {
      const { needsForce } = await this.takeBack(chat, (force) =>
        chat.bridge.request("_remote-llm/keep_retry", { ...params, force }),
      );
      if (needsForce) return;
    }
    chat.retry = null;
    chat.advance();
  }

  /** A retry outlasts a reload of the window. */
  private async resume(chat: Chat): Promise<void> {
    const prompt = (await promptsOf(chat)).findLast(({ retries }) => retries.length > 0);
    const job = prompt?.retries.at(-1);
    if (prompt && job && !chat.retry) await this.compare(chat, prompt, job);
  }

  private async compare(chat: Chat, { turn, title }: PastPrompt, job: string): Promise<void> {
    const retry: Chat["retry"] = { turn, title, job, comparison: null, failure: null };
    chat.retry = retry;
    chat.advance();
    try {
      const params = { ...named(chat), turn, job };
      retry.comparison = await chat.bridge.request("_remote-llm/compare", params);
    } catch (error) {
      retry.failure = failureOf(error);
    }
    chat.advance();
  }

  private async takeBack(chat: Chat, request: (force: boolean) => Promise<Rewound>) {
    const { project } = chat;
    const written = project?.reports.flatMap(({ files }) => files.map((file) => file.path));
    if (project) await this.buffers.saveForDecision(project, written ?? []);
    const filesOf = ({ undone, applied }: Rewound) =>
      [...undone, ...applied].flatMap(({ files }) => files);
    let rewound = await request(false);
    if (rewound.needsForce) {
      const commits = rewound.undone.flatMap(({ git }) => git?.reasonText ?? []);
      const detail = summary([...commits, ...filesOf(rewound).filter(needsConsent).map(explained)]);
      if (await ask(t("Revert these too?"), detail, t("Revert"))) rewound = await request(true);
    }
    await project?.refresh();
    const left = filesOf(rewound).filter((file) => file.reason);
    if (left.length > 0) void warn(t("Left as it is: {0}", summary(left.map(explained))));
    return rewound;
  }
}

function named(chat: Chat): { sessionId: string } {
  return { sessionId: chat.id ?? "" };
}

async function promptsOf(chat: Chat): Promise<PastPrompt[]> {
  // A chat is stored from its first turn.
  if (chat.transcript.taken.size === 0) return [];
  return (await chat.bridge.request("_remote-llm/prompts", named(chat))).prompts;
}

async function choosePrompt(chat: Chat, turn: string | undefined, placeHolder: string) {
  const prompts = (await promptsOf(chat)).filter((prompt) => !turn || prompt.turn === turn);
  if (prompts.length === 0) return void inform(t("This chat has no prompt to go back to."));
  if (turn) return prompts[0];
  const rows = prompts.toReversed().map((prompt) => ({
    prompt,
    label: withoutIcons(prompt.title),
    description: `${prompt.model} · ${moment(prompt.at)}`,
  }));
  return (await vscode.window.showQuickPick(rows, { placeHolder }))?.prompt;
}

async function chooseScope(prompt: PastPrompt): Promise<RewindScope | undefined> {
  const { title, cannotRewindFiles, recapOnly } = prompt;
  const recap = recapOnly ? t("The agent gets the earlier messages without their tool calls.") : "";
  const rows: (vscode.QuickPickItem & { scope: RewindScope })[] = [
    { scope: "both", label: t("The chat and the files"), detail: recap },
    { scope: "chat", label: t("Only the chat"), detail: why(cannotRewindFiles) || recap },
    { scope: "files", label: t("Only the files") },
  ];
  const possible = rows.filter(({ scope }) => scope === "chat" || !cannotRewindFiles);
  const placeHolder = t("What goes back to before “{0}”?", title);
  return (await vscode.window.showQuickPick(possible, { placeHolder }))?.scope;
}

async function chooseModel({ bridge }: Chat): Promise<string | undefined> {
  const { models, failure } = await bridge.request("_remote-llm/status", {});
  if (failure) return void complain(failure);
  const rows = models.flatMap(({ model, title, problem }) =>
    problem ? [] : { model, label: withoutIcons(model), description: withoutIcons(title) },
  );
  return (await vscode.window.showQuickPick(rows, { placeHolder: t("The model to try") }))?.model;
}

function why(failure: Failure | null): string {
  return failure ? withoutIcons(forEditor(failure).message) : "";
}
