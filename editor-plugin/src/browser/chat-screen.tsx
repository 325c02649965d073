import { useLayoutEffect, useState } from "preact/hooks";
import { shortened, visible } from "../shared/text.ts";
import { t } from "../shared/words.ts";
import { ChatView } from "../view/chat.tsx";
import { Fold, Icon, Loading, Problem } from "../view/controls.tsx";
import { switchDraft } from "../view/draft.ts";
import { setHost } from "../view/host.ts";
import { Output } from "../view/output.tsx";
import type { JobInfo } from "./bodies.ts";
import { Chat } from "./chat.ts";
import { hostFor } from "./chat-host.ts";
import { DiffScreen } from "./diff-screen.tsx";
import { useLoaded } from "./loading.ts";
import type { ChatPlace, Route } from "./routes.ts";
import { Screen } from "./screen.tsx";
import { Badge, FilesAge, fateOfChanges } from "./standing.tsx";

const TITLE_CHARACTERS = 80;

/** A chat, or the diff of one of its turns. The chat stays open behind that. */
export function ChatScreen({ route }: { route: Route & ChatPlace }) {
  const chat = useChat(route);
  useLoaded(async () => chat.first !== null && !chat.failure && chat.refresh(), true);
  if (route.screen === "diff") {
    return <DiffScreen key={route.turn} route={route} details={chat.details} />;
  }
  const prompt = chat.feed.transcript.items.find((item) => item.kind === "user")?.blocks[0];
  const title =
    prompt?.type === "text" &&
    shortened(visible(prompt.text.split("\n")[0] ?? ""), TITLE_CHARACTERS);
  return (
    <Screen title={chat.details?.job?.title || title || t("Chat")} back={{ screen: "list" }}>
      <Body chat={chat} />
    </Screen>
  );
}

function Body({ chat }: { chat: Chat }) {
  const { details, failure, feed, first } = chat;
  if (failure) {
    const isGone = failure.kind === "notFound";
    return (
      <div class="sheet">
        <Problem failure={isGone ? { message: t("There is no such chat.") } : failure} />
      </div>
    );
  }
  const state = chat.state();
  if (first === null || !details) {
    if (state.connection !== "offline") return <Loading />;
    return (
      <p class="welcome">
        {t("The server cannot be reached.")} {t("Reconnecting…")}
      </p>
    );
  }
  return (
    <>
      <div class="standing">
        {details.job && <JobStanding job={details.job} />}
        <p>
          <FilesAge details={details} /> {details.waits && fateOfChanges(details)}
        </p>
        {feed.localRequests > 0 && (
          <p class="banner" role="status">
            <Icon name="device-desktop" />
            {t(
              "The agent asks for something on the project's machine. Only the client there can answer.",
            )}
          </p>
        )}
      </div>
      <ChatView chat={state} items={feed.transcript.items} first={first} />
    </>
  );
}

function JobStanding({ job: { state, model, failure, check } }: { job: JobInfo }) {
  const outcome = check?.exitCode === 0 ? t("The check passed") : t("The check failed");
  return (
    <>
      <p>
        <Badge state={state} /> {t("Job")} · {model}
      </p>
      {failure && <Problem failure={failure} />}
      {check && state !== "running" && (
        <Fold
          class="tool"
          summary={<span class="title">{`${outcome}: ${visible(check.command)}`}</span>}
        >
          {() => <Output text={check.output} />}
        </Fold>
      )}
    </>
  );
}

/** Draws at most once a frame, however fast events come. */
function useChat({ screen, session, chat: id }: Route & ChatPlace): Chat {
  const [chat] = useState(() => {
    const chat = new Chat({ session, chat: id }, screen === "new");
    setHost(hostFor(chat));
    return chat;
  });
  const [, setDrawings] = useState(0);
  useLayoutEffect(() => {
    let frame: number | undefined;
    const draw = () => {
      frame = undefined;
      setDrawings((count) => count + 1);
    };
    chat.onChanged = () => {
      frame ??= requestAnimationFrame(draw);
    };
    void switchDraft(`${session}/${id}`);
    return () => {
      chat.close();
      if (frame !== undefined) cancelAnimationFrame(frame);
    };
  }, []);
  return chat;
}
