import { render } from "preact";
import type { ViewState } from "../shared/messages.ts";
import type { Item } from "../shared/thread.ts";
import { setLanguage } from "../shared/words.ts";
import { Composer } from "./composer.tsx";
import { useArmed } from "./controls.tsx";
import { Conversation } from "./conversation.tsx";
import { Dock } from "./dock.tsx";
import { compose, switchDraft } from "./draft.ts";
import { Footer } from "./footer.tsx";
import { call, listen, post } from "./host.ts";
import { AccountScreen } from "./sign-in.tsx";

let state: ViewState | undefined;
/** Sparse: it starts at the first item that the extension has sent. */
let items: Item[] = [];

setLanguage(document.documentElement.lang);
const root = document.body.appendChild(document.createElement("main"));

listen("compose", ({ text }) => compose(text));
listen("show", (message) => {
  if (message.state && message.state.chat?.key !== state?.chat?.key) items = [];
  state = message.state ?? state;
  if (state?.account.phase === "ready") void switchDraft(state.account.user);
  items.length = message.end;
  for (const [place, item] of message.items) items[place] = item;
  if (state) render(<App state={state} first={message.first} />, root);
});
addEventListener("focus", () => call("refresh"));
post({ type: "ready", timeZone: Intl.DateTimeFormat().resolvedOptions().timeZone });

function App({ state, first }: { state: ViewState; first: number }) {
  const { account, chat, editor, severalFolders, review, listing, personal } = state;
  const isArmed = useArmed(chat?.questions[0]?.id);
  if (!chat) return <AccountScreen account={account} />;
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
