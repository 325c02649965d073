import { useRef } from "preact/hooks";
import type { ChatState, PastChat } from "../shared/messages.ts";
import { briefMoment, t } from "../shared/words.ts";
import { Button, Loading, Logo } from "./controls.tsx";
import { call, host, useAnswer } from "./host.ts";

const RECENT = 4;

/** An empty chat. */
export function Welcome({ chat, listing }: { chat: ChatState; listing: number }) {
  const { connection, folder } = chat;
  const isOnline = connection === "online";
  const answer = useAnswer(isOnline && listing, () => (isOnline ? call("pastChats") : undefined));
  // The list stays through an outage.
  const known = useRef<PastChat[]>([]);
  known.current = answer ?? known.current;
  const past = known.current;
  if (connection === "opening") return <Loading />;
  return (
    <div class="welcome">
      <Logo />
      <h1>{folder ? t("What shall we do in {0}?", folder) : t("No folder is open")}</h1>
      <p class="muted">
        {!folder
          ? t("You can chat, but nothing is uploaded and nothing is written.")
          : host.offers("openFile")
            ? t("The agent works on a copy on your team's server. Its changes come back here.")
            : t("The agent works on the files as they were last synced.")}
      </p>
      <p class="tips muted">
        {host.offers("findFiles") && (
          <span>
            <kbd>@</kbd> {t("files")}
          </span>
        )}
        <span>
          <kbd>/</kbd> {t("commands")}
        </span>
        <span>
          <kbd>!</kbd> {t("shell")}
        </span>
      </p>
      {past.length > 0 && (
        <nav class="recent" aria-label={t("Recent chats")}>
          <header>
            {t("Recent chats")}
            <Button look="link" onClick={() => call("run", "history")}>
              {t("All")}
            </Button>
          </header>
          {past.slice(0, RECENT).map(({ id, title, updatedAt, running }) => (
            <Button
              key={id}
              icon={running ? "loading" : "comment"}
              onClick={() => call("openChat", id)}
            >
              <span class="title">{title}</span>
              <time class="muted">{briefMoment(updatedAt)}</time>
            </Button>
          ))}
        </nav>
      )}
    </div>
  );
}
