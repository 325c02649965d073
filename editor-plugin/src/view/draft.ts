/** The prompt that is being typed. It outlives the composer and a reload, and is one user's. */

import { useLayoutEffect, useState } from "preact/hooks";
import type { Image, Typed } from "../shared/messages.ts";
import { call } from "./host.ts";

let draft = { text: "", images: [] as Image[], caret: 0, focusRequests: 0 };
let redraw: (value: typeof draft) => void = () => {};
let user: string | undefined;

export function useDraft(): typeof draft {
  const [, setValue] = useState(draft);
  useLayoutEffect(() => {
    redraw = setValue;
  }, []);
  return draft;
}

/** Shows the draft of the user who is now signed in, before anything that was added meanwhile. */
export async function switchDraft(next: string): Promise<void> {
  if (next === user) return;
  if (user !== undefined) draft = { ...draft, text: "", images: [], caret: 0 };
  user = next;
  const saved = await call("readDraft");
  if (saved && user === next) putFirst(saved);
}

export function setDraft(text: string, caret = text.length): void {
  if (text !== draft.text && user !== undefined) void call("saveDraft", { text });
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
