import { render } from "preact";
import type { ViewState } from "../shared/messages.ts";
import type { Item } from "../shared/thread.ts";
import { setLanguage } from "../shared/words.ts";
import { ChatView } from "./chat.tsx";
import { compose, switchDraft } from "./draft.ts";
import { call, setHost } from "./host.ts";
import { AccountScreen } from "./sign-in.tsx";
import { extension, listen, post } from "./webview.ts";

let state: ViewState | undefined;
/** Sparse: it starts at the first item that the extension has sent. */
let items: Item[] = [];

setHost(extension);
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

function App({ state: { account, chat, ...around }, first }: { state: ViewState; first: number }) {
  if (!chat) return <AccountScreen account={account} />;
  return <ChatView chat={chat} items={items} first={first} {...around} />;
}
