/** The page as the host of the chat's view. It has no action that needs the project's machine. */

import type { Typed, ViewCommand } from "../shared/messages.ts";
import { isWebAddress } from "../shared/text.ts";
import { t } from "../shared/words.ts";
import type { AnyActions, Host } from "../view/host.ts";
import type { Chat } from "./chat.ts";
import { attempt } from "./complaint.tsx";
import { keep, readKept } from "./kept.ts";
import { go, randomId } from "./routes.ts";

export function hostFor(chat: Chat): Host {
  const { place } = chat;
  const draftName = `draft/${place.session}/${place.chat}`;
  const openTurnDiff = (turn: string) => go({ screen: "diff", ...place, turn });
  const commands: Partial<Record<ViewCommand, () => void>> = {
    newChat: () =>
      go(chat.details?.job ? { screen: "start" } : { screen: "new", ...place, chat: randomId() }),
    history: () => go({ screen: "list" }),
    showModel: () => go({ screen: "account" }),
    showChanges() {
      const last = chat.feed.transcript.items.findLast((item) => item.kind === "offered");
      if (!last) throw new Error(t("No turn of this chat has changed anything."));
      openTurnDiff(last.turn);
    },
  };
  const actions: Partial<AnyActions> = {
    async send(draft) {
      chat.send(draft);
      return true;
    },
    stop: () => chat.stop(),
    unqueue: (id) => chat.unqueue(id),
    resumeQueue: () => chat.resumeQueue(),
    answer: (question, answer) => chat.feed.questions.answer(question, answer),
    stopTask: (task) => chat.stopTask(task),
    setOption: (id, value) => chat.setOption(id, value),
    readDraft: async () => ({
      text: readKept<Typed["text"]>(`${draftName}/text`) ?? "",
      images: readKept<Typed["images"]>(`${draftName}/images`) ?? [],
    }),
    async saveDraft(part) {
      for (const [name, value] of Object.entries(part)) keep(`${draftName}/${name}`, value);
    },
    async run(command) {
      if (!commands[command]) throw new Error(t("That needs the terminal or the editor."));
      commands[command]();
    },
    async openLink(address) {
      if (isWebAddress(address)) open(address, "_blank", "noopener,noreferrer");
    },
    copy: (text) => navigator.clipboard.writeText(text),
    openTurnDiff,
  };
  return {
    offers: (action) => action in actions,
    commands: Object.keys(commands) as ViewCommand[],
    async call(name, values) {
      const action = actions[name];
      return action && attempt(() => Reflect.apply(action, undefined, values));
    },
    showEarlier: () => chat.showEarlier(),
  };
}
