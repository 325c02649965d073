/** The scrolling part. It is laid out from the bottom, so it follows new text while it is at the
 * end, and stays put when earlier items are added above. */

import type { ContentBlock } from "@agentclientprotocol/sdk";
import type { ComponentChildren } from "preact";
import { memo } from "preact/compat";
import { useEffect, useRef, useState } from "preact/hooks";
import { withLocalTimes } from "../shared/failures.ts";
import type { ChatState } from "../shared/messages.ts";
import { asSentence } from "../shared/text.ts";
import type { Item, Summary } from "../shared/thread.ts";
import { compact, dollars, t } from "../shared/words.ts";
import { Attachment } from "./attachment.tsx";
import { Changes, Offered, SkippedFiles } from "./changes.tsx";
import { Button, CopyButton, Fold, Guard, Icon, Problem, SCROLLS } from "./controls.tsx";
import { call, host } from "./host.ts";
import { Markdown } from "./markdown.tsx";
import { Retried } from "./retry.tsx";
import { TaskEntry } from "./tasks.tsx";
import { Tool } from "./tool.tsx";
import { Welcome } from "./welcome.tsx";

interface Props {
  chat: ChatState;
  first: number;
  items: Item[];
  listing: number;
}

export function Conversation({ chat, first, items, listing }: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  const top = useRef<HTMLDivElement>(null);
  const [isAway, setAway] = useState(false);
  const toEnd = () => scroller.current?.scrollTo({ top: 0 });

  useEffect(() => {
    if (first === 0 || !top.current) return;
    const observer = new IntersectionObserver(
      (entries) => entries.some((entry) => entry.isIntersecting) && host.showEarlier(),
      { root: scroller.current, rootMargin: "600px" },
    );
    observer.observe(top.current);
    return () => observer.disconnect();
  }, [first]);
  useEffect(() => {
    if (chat.sending !== null) scroller.current?.scrollTo({ top: 0 });
  }, [chat.sending]);

  // A chat can get a notice as it opens, such as that another chat has the usual copy.
  const isEmpty = first === 0 && items.every(({ kind }) => kind === "notice") && !chat.busy;
  return (
    <div class="conversation">
      <div
        class="scroller"
        ref={scroller}
        {...SCROLLS}
        onScroll={({ currentTarget }) => setAway(currentTarget.scrollTop < -200)}
      >
        <div class="items" role="log" aria-label={t("Conversation")} aria-busy={chat.busy}>
          <div ref={top} />
          {isEmpty && <Welcome chat={chat} listing={listing} />}
          {items.map((item, offset) => (
            <Guard key={first + offset}>
              <Entry
                item={item}
                isLive={chat.busy && offset === items.length - 1}
                kept={item.kind === "end" && item.reports.length > 0 ? chat.kept : undefined}
              />
            </Guard>
          ))}
          {chat.sending !== null && <Prompt blocks={[{ type: "text", text: chat.sending }]} />}
          {chat.steering.map((text, place) => (
            <article key={place} class="prompt steering" title={t("On its way into this turn")}>
              <p>{text || t("Image")}</p>
            </article>
          ))}
          {chat.retry && (
            <Guard>
              <Retried retry={chat.retry} />
            </Guard>
          )}
          {chat.busy && chat.questions.length === 0 && <Activity chat={chat} />}
        </div>
      </div>
      {isAway && (
        <Button look="secondary" icon="arrow-down" title={t("Go to the end")} onClick={toEnd} />
      )}
    </div>
  );
}

interface EntryProps {
  item: Item;
  isLive: boolean;
  kept?: ChatState["kept"];
}

const Entry = memo(({ item, isLive, kept }: EntryProps): ComponentChildren => {
  switch (item.kind) {
    case "user":
      return <Prompt blocks={item.blocks} turn={item.turn} />;
    case "text":
      return (
        <article class="answer">
          <Markdown text={item.text} />
          <CopyButton text={item.text} />
        </article>
      );
    case "thought": {
      const summary = (
        <>
          <Icon name="lightbulb" />
          <span class="title">{isLive ? t("Thinking…") : t("Reasoning")}</span>
        </>
      );
      return (
        <Fold class="thought" summary={summary}>
          {() => <Markdown text={item.text} />}
        </Fold>
      );
    }
    case "attachment":
      return <Attachment block={item.block} />;
    case "tool":
      return <Tool item={item} />;
    case "task": {
      const inner = () =>
        item.items.map((each, place) => <Entry key={place} item={each} isLive={false} />);
      return <TaskEntry task={item.task}>{item.items.length > 0 ? inner : undefined}</TaskEntry>;
    }
    case "byAgent":
      return (
        <p class="notice">
          <Icon name="debug-continue" /> {t("The agent goes on, since a task has ended.")}
        </p>
      );
    case "rewound":
      return (
        <p class="notice">
          <Icon name="discard" /> {item.text}{" "}
          {host.commands.includes("undoRewind") && (
            <Button look="link" onClick={() => call("run", "undoRewind")}>
              {t("Undo")}
            </Button>
          )}
        </p>
      );
    case "notice":
      return (
        <p class="notice">
          <Icon name="info" /> {asSentence(withLocalTimes(item.text))}
        </p>
      );
    case "failure":
      return <Problem failure={item.failure} />;
    case "offered":
      return <Offered turn={item.turn} changes={item.changes} />;
    case "withheld":
      return (
        <section class="changes">
          <header>{t("Left on the server")}</header>
          <SkippedFiles files={item.files} canFetch />
        </section>
      );
    case "end":
      return (
        <>
          {item.reports
            .filter(({ files, git }) => files.length > 0 || git)
            .map((report) => (
              <Changes
                key={report.number}
                report={report}
                isOwn={item.isOwn}
                kept={kept?.[report.number]}
              />
            ))}
          {item.summary && <TurnSummary {...item.summary} />}
        </>
      );
  }
});

function Prompt({ blocks, turn }: { blocks: ContentBlock[]; turn?: string }) {
  const text = blocks.flatMap((block) => (block.type === "text" ? block.text : [])).join("\n\n");
  const others = blocks.filter((block) => block.type !== "text");
  return (
    <article class="prompt">
      {text && <p>{text}</p>}
      {others.length > 0 && (
        <div class="chips">
          {others.map((block, place) => (
            <Attachment key={place} block={block} />
          ))}
        </div>
      )}
      {turn && host.commands.includes("rewind") && (
        <div class="back">
          <Button
            icon="discard"
            title={t("Rewind to here")}
            onClick={() => call("run", "rewind", { turn })}
          />
          <Button
            icon="repo-forked"
            title={t("Fork from here")}
            onClick={() => call("run", "fork", { turn })}
          />
          <Button
            icon="refresh"
            title={t("Retry with another model")}
            onClick={() => call("run", "retry", { turn })}
          />
        </div>
      )}
    </article>
  );
}

function Activity({ chat: { transfer, connection } }: { chat: ChatState }) {
  const megabytes = (bytes: number) => compact(bytes / 1e6);
  const phrase =
    transfer?.type === "upload" ? "Uploading {0} of {1} MB" : "Receiving {0} of {1} MB";
  const waiting = connection === "offline" ? t("Reconnecting…") : t("Working…");
  return (
    <div class="activity">
      <span class="pulse" />
      {transfer ? t(phrase, megabytes(transfer.done), megabytes(transfer.total)) : waiting}
      {transfer && <progress value={transfer.done} max={transfer.total} />}
    </div>
  );
}

function TurnSummary({ stopReason, model, seconds, tokens, cost }: Summary) {
  const reasons: Record<string, string> = {
    cancelled: t("Stopped"),
    max_tokens: t("Cut off at the output limit"),
    max_turn_requests: t("Cut off at the step limit"),
    refusal: t("Refused"),
  };
  const used = tokens > 0 && t("{0} tokens", compact(tokens));
  const took = seconds > 0 && t("{0} s", seconds);
  const parts = [reasons[stopReason], model, took, cost && dollars(cost), used];
  return <p class="turn-end">{parts.filter(Boolean).join(" · ")}</p>;
}
