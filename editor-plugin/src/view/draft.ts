/** The prompt that is being typed. It outlives the composer and a reload, and has one owner: a user
 * in the editor, and a chat on the user's page. */

import { useLayoutEffect, useState } from "preact/hooks";
import type { Image, Typed } from "../shared/messages.ts";
import { call } from "./host.ts";

let draft = { text: "", images: [] as Image[], caret: 0, focusRequests: 0 };
let redraw: (value: typeof draft) => void = () => {};
let owner: string | undefined;

export function useDraft(): typeof draft {
  const [, setValue] = useState(draft);
  useLayoutEffect(() => {
    redraw = setValue;
  }, []);
  return draft;
}

/** Shows the draft of another owner, before anything that was added meanwhile. */
export async function switchDraft(next: string): Promise<void> {
  if (next === owner) return;
  if (owner !== undefined) draft = { ...draft, text: "", images: [], caret: 0 };
  owner = next;
  const saved = await call("readDraft");
  if (saved && owner === next) putFirst(saved);
}

export function setDraft(text: string, caret = text.length): void {
  if (text !== draft.text && owner !== undefined) void call("saveDraft", { text });
  draft = { ...draft, text, caret };
  redraw(draft);
}

export function setImages(change: (images: Image[]) => Image[]): void {
  const images = change(draft.images);
  if (images.length + draft.images.length > 0) void call("saveDraft", { images });
  draft = { ...draft, images };
  redraw(draft);
}

/** Brings back an earlier prompt, and keeps what has been typed since. */
export function putFirst({ text, images }: Typed): void {
  if (images.length > 0) setImages((later) => [...images, ...later]);
  if (text) setDraft([text, draft.text].filter(Boolean).join("\n\n"));
}

/** Adds text at the end, and puts the cursor in the prompt. */
export function compose(text: string): void {
  draft = { ...draft, focusRequests: draft.focusRequests + 1 };
  const gap = /\S$/.test(draft.text) ? " " : "";
  if (text) setDraft(draft.text + gap + text);
  else redraw(draft);
}
