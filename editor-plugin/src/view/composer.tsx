/** The prompt, with what will be attached to it. */

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { isCommand } from "../shared/commands.ts";
import { mentionsIn } from "../shared/mentions.ts";
import type { ChatState, Draft, EditorContext, Image } from "../shared/messages.ts";
import { t, told } from "../shared/words.ts";
import { IMAGE_TYPES, Picture } from "./attachment.tsx";
import { Button, Icon, Problem } from "./controls.tsx";
import { putFirst, setDraft, setImages, useDraft } from "./draft.ts";
import { call, useAnswer } from "./host.ts";
import { Pickers } from "./pickers.tsx";
import { usualAnswer } from "./questions.tsx";
import { ourCommand, useSuggestions } from "./suggestions.tsx";

const MAX_IMAGES = 4;
const MAX_IMAGE_MEGABYTES = 3;

interface Props {
  chat: ChatState;
  editor: EditorContext | null;
  lastPrompt: string;
  review: boolean;
  /** Whether the open question has been shown for long enough to be answered. */
  isArmed: boolean;
}

export function Composer({ chat, editor, lastPrompt, review, isArmed }: Props) {
  const input = useRef<HTMLTextAreaElement>(null);
  const { text, images, caret, focusRequests } = useDraft();
  const [complaint, setComplaint] = useState("");
  const suggestions = useSuggestions(text, caret, chat.commands);

  // What the user switches on or off holds for that file only.
  const file = editor?.inProject ? editor : null;
  const [switched, setSwitched] = useState<{ path?: string; file?: boolean; problems?: boolean }>(
    {},
  );
  const switches = switched.path === file?.path ? switched : { path: file?.path };
  const isPlain = !isCommand(text, chat.commands);
  const withFile = isPlain && (switches.file ?? file?.uploaded ?? false);
  const withProblems = isPlain && Boolean(switches.problems && file?.problems);
  const names = isPlain ? mentionsIn(text).join("\n") : "";
  const mentions = useAnswer(names, () => (names ? call("mentions", text) : undefined)) ?? [];

  useLayoutEffect(() => {
    if (focusRequests > 0) input.current?.focus();
  }, [focusRequests]);
  useLayoutEffect(() => {
    const field = input.current;
    if (field && field.selectionEnd !== caret) field.setSelectionRange(caret, caret);
  }, [caret]);

  const isBlank = !text.trim() && images.length === 0;
  const send = (queues = false) => {
    const ours = ourCommand(text);
    if (isBlank) return;
    if (ours) void call("run", ours.command, { typed: ours.typed });
    else void submit({ text: text.trim(), images, withFile, withProblems, queues });
    setDraft("");
    if (!ours) setImages(() => []);
    setComplaint("");
    setSwitched({ ...switches, problems: false });
    input.current?.focus();
  };

  const onKeyDown = (event: KeyboardEvent) => {
    if (event.isComposing || event.shiftKey) return;
    const [question] = chat.questions;
    const answer = question && usualAnswer(question);
    const isAnswer = event.key === "Enter" && (event.ctrlKey || event.metaKey) && isBlank;
    if (suggestions.onKey(event.key)) event.stopPropagation();
    else if (isAnswer && answer && isArmed && !event.repeat)
      void call("answer", question.id, { option: answer });
    else if (event.key === "Enter" && !isTouched()) send(event.altKey);
    else if (event.key === "Tab" && chat.busy && !isBlank) send(true);
    else if (event.key === "Escape" && chat.busy) void call("stop");
    else if (event.key === "ArrowUp" && !text) setDraft(lastPrompt);
    else return;
    event.preventDefault();
  };

  const attach = async (event: Event, transfer: DataTransfer | null) => {
    const files = [...(transfer?.files ?? [])];
    if (files.length === 0) return;
    event.preventDefault();
    const fits = ({ type, size }: File) =>
      IMAGE_TYPES.includes(type) && size <= MAX_IMAGE_MEGABYTES * 1e6;
    const taken = files.filter(fits).slice(0, MAX_IMAGES - images.length);
    const limits = t(
      "A prompt takes {0} PNG, JPEG, GIF or WebP images of up to {1} MB.",
      MAX_IMAGES,
      MAX_IMAGE_MEGABYTES,
    );
    setComplaint(taken.length < files.length ? limits : "");
    const read = await Promise.all(taken.map(readImage));
    setImages((earlier) => [...earlier, ...read]);
  };

  const noteInput = ({ currentTarget }: { currentTarget: HTMLTextAreaElement }) =>
    setDraft(currentTarget.value, currentTarget.selectionEnd);

  return (
    <div class="composer">
      {suggestions.list}
      {complaint && <Problem failure={{ message: complaint }} />}
      <div class="chips">
        {file && (
          <Switch
            icon={file.uploaded ? "file" : "eye-closed"}
            label={file.path.replace(/.*\//, "") + (file.lines ? `:${file.lines}` : "")}
            title={
              file.uploaded
                ? t("Tell the agent of this file")
                : t("This file is not uploaded. Switch on to send the selection.")
            }
            isOn={withFile}
            toggle={() => setSwitched({ ...switches, file: !withFile })}
          />
        )}
        {file && file.problems > 0 && (
          <Switch
            icon="warning"
            label={t("Problems: {0}", file.problems)}
            title={t("Send this file's errors and warnings")}
            isOn={withProblems}
            toggle={() => setSwitched({ ...switches, problems: !withProblems })}
          />
        )}
        {mentions.map(({ path, uploaded }) => (
          <span
            key={path}
            class={`chip mention ${uploaded ? "" : "caution"}`}
            title={
              uploaded ? path : t("{0} is not uploaded, so the agent cannot read your file.", path)
            }
          >
            <Icon name={uploaded ? "mention" : "warning"} />
            <span class="path">{uploaded ? path : t("Not uploaded: {0}", path)}</span>
          </span>
        ))}
        {editor && !editor.inProject && (
          <Button
            look="link"
            icon="root-folder"
            title={editor.path}
            onClick={() => call("followEditor")}
          >
            {t("The open file is in {0}. Start a chat there", editor.folder)}
          </Button>
        )}
        {images.map((image, place) => (
          <Button
            key={place}
            title={t("Remove")}
            onClick={() => setImages((images) => images.toSpliced(place, 1))}
          >
            <Picture {...image} />
            <Icon name="close" />
          </Button>
        ))}
      </div>
      <textarea
        ref={input}
        rows={2}
        value={text}
        aria-label={t("Prompt")}
        aria-autocomplete="list"
        aria-controls={suggestions.list ? "suggestions" : undefined}
        aria-activedescendant={suggestions.activeId}
        placeholder={placeholder(chat)}
        onInput={noteInput}
        onKeyUp={noteInput}
        onClick={noteInput}
        onKeyDown={onKeyDown}
        onPaste={(event) => attach(event, event.clipboardData)}
        onDrop={(event) => attach(event, event.dataTransfer)}
      />
      {chat.deferred.length > 0 && (
        <p class="deferred muted" role="status">
          {t("From the next turn: {0}", chat.deferred.map((name) => told(name, name)).join(", "))}
        </p>
      )}
      <div class="toolbar">
        <Pickers chat={chat} review={review} />
        {chat.canSteer && !isBlank && (
          <Button
            look="secondary"
            icon="watch"
            title={t("Queue for after this turn (Tab)")}
            onClick={() => send(true)}
          />
        )}
        {chat.busy && isBlank ? (
          <Button
            look="secondary"
            icon="primitive-square"
            title={t("Stop")}
            onClick={() => call("stop")}
          />
        ) : (
          <Button
            look={isBlank ? "secondary" : "primary"}
            icon="arrow-up"
            title={t("Send")}
            onClick={() => send()}
          />
        )}
      </div>
    </div>
  );
}

function placeholder({ busy, canSteer }: ChatState): string {
  if (canSteer)
    return isTouched() ? t("Steer this turn") : t("Enter steers this turn, and Tab queues");
  return busy ? t("Queue the next message") : t("Ask, or describe a change");
}

/** A keyboard on the screen has no Shift+Enter, so there Enter begins a new line. */
function isTouched(): boolean {
  return matchMedia("(pointer: coarse)").matches;
}

/** The draft comes back if the host could not take it. */
async function submit(draft: Draft): Promise<void> {
  if (!(await call("send", draft))) putFirst(draft);
}

interface SwitchProps {
  icon: string;
  label: string;
  title: string;
  isOn: boolean;
  toggle(): void;
}

function Switch({ icon, label, title, isOn, toggle }: SwitchProps) {
  return (
    <span class="chip">
      <button type="button" class="quiet" title={title} aria-pressed={isOn} onClick={toggle}>
        <Icon name={isOn ? icon : "circle-slash"} />
        <span class="path">{label}</span>
      </button>
    </span>
  );
}

function readImage(file: File): Promise<Image> {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve({ mimeType: file.type, data: String(reader.result).replace(/.*,/, "") });
    reader.readAsDataURL(file);
  });
}
