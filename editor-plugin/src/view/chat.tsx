/** One chat, as both hosts show it. */

import type { ChatState, ViewState } from "../shared/messages.ts";
import type { Item } from "../shared/thread.ts";
import { Composer } from "./composer.tsx";
import { useArmed } from "./controls.tsx";
import { Conversation } from "./conversation.tsx";
import { Dock } from "./dock.tsx";
import { Footer } from "./footer.tsx";

interface Props extends Partial<Omit<ViewState, "account" | "chat">> {
  chat: ChatState;
  /** Those before `first` are not shown, and may be missing. */
  items: Item[];
  first: number;
}

export function ChatView({ chat, items, first, ...around }: Props) {
  const { editor = null, personal = null, listing = 0 } = around;
  const { review = false, severalFolders = false } = around;
  const isArmed = useArmed(chat.questions[0]?.id);
  const last = items.findLast((item) => item?.kind === "user")?.blocks[0];
  return (
    <>
      <Conversation
        key={chat.key}
        chat={chat}
        first={first}
        items={items.slice(first)}
        listing={listing}
      />
      <div class="bottom">
        <Dock chat={chat} personal={personal} isArmed={isArmed} />
        <Composer
          isArmed={isArmed}
          review={review}
          chat={chat}
          editor={editor}
          lastPrompt={last?.type === "text" ? last.text : ""}
        />
        <Footer chat={chat} severalFolders={severalFolders} />
      </div>
    </>
  );
}
