/** One webview that shows the current chat. It is sent the end of the chat, then only what changed. */

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import {
  type Actions,
  type FromView,
  PAGE_ITEMS,
  type ToView,
  type ViewState,
} from "../shared/messages.ts";
import { failureOf } from "../shared/rpc.ts";
import type { Item } from "../shared/thread.ts";
import { currentLanguage } from "../shared/words.ts";
import { complain } from "./notifications.ts";

const FRAME_MILLISECONDS = 25;

export interface Source {
  actions: Actions;
  state(): ViewState;
  items(): readonly Item[];
  noteTimeZone(name: string): void;
  onChanged: vscode.Event<void>;
}

export class Surface {
  private isReady = false;
  private early: ToView[] = [];
  private timer: NodeJS.Timeout | undefined;
  private sent = { state: "", chat: -1, first: 0, items: [] as Item[] };
  private readonly watchers: vscode.Disposable;

  constructor(
    private readonly webview: vscode.Webview,
    private readonly extension: vscode.Uri,
    private readonly source: Source,
  ) {
    this.watchers = vscode.Disposable.from(
      webview.onDidReceiveMessage((message) => this.receive(message)),
      source.onChanged(() => {
        this.timer ??= setTimeout(() => this.draw(), FRAME_MILLISECONDS);
      }),
    );
    this.load();
  }

  load(): void {
    const assets = vscode.Uri.joinPath(this.extension, "dist");
    this.isReady = false;
    this.webview.options = { enableScripts: true, localResourceRoots: [assets] };
    this.webview.html = page(String(this.webview.asWebviewUri(assets)), this.webview.cspSource);
  }

  /** Puts the cursor in the prompt, and adds `text` there. */
  compose(text: string): void {
    this.post({ type: "compose", text });
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.isReady = false;
    this.watchers.dispose();
  }

  private receive(message: FromView): void {
    if (message.type === "call") {
      void this.call(message);
    } else if (message.type === "earlier") {
      this.sent.first = Math.max(0, this.sent.first - PAGE_ITEMS);
      this.draw();
    } else {
      this.source.noteTimeZone(message.timeZone);
      this.isReady = true;
      this.sent = { state: "", chat: -1, first: 0, items: [] };
      this.draw();
      for (const early of this.early.splice(0)) this.post(early);
    }
  }

  private async call({ id, action, values }: FromView & { type: "call" }): Promise<void> {
    try {
      const value = await Reflect.apply(this.source.actions[action], undefined, values);
      this.post({ type: "result", id, value, failed: false });
    } catch (error) {
      complain(failureOf(error));
      this.post({ type: "result", id, value: null, failed: true });
    }
  }

  private draw(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    if (!this.isReady) return;
    const [state, all] = [this.source.state(), this.source.items()];
    const chat = state.chat?.key ?? -1;
    const hasShrunk = all.length < this.sent.items.length;
    if (chat !== this.sent.chat || this.sent.items.length === 0 || hasShrunk) {
      this.sent = { ...this.sent, chat, first: Math.max(0, all.length - PAGE_ITEMS), items: [] };
    }
    const { sent } = this;
    const items: [number, Item][] = [];
    for (const [offset, item] of all.slice(sent.first).entries()) {
      const place = sent.first + offset;
      if (sent.items[place] !== item) items.push([place, item]);
      sent.items[place] = item;
    }
    const text = JSON.stringify(state);
    if (text === sent.state && items.length === 0 && !hasShrunk) return;
    this.post({
      type: "show",
      first: sent.first,
      end: all.length,
      items,
      ...(text !== sent.state && { state }),
    });
    sent.state = text;
  }

  private post(message: ToView): void {
    if (this.isReady) void this.webview.postMessage(message);
    else if (message.type === "compose") this.early.push(message);
  }
}

/** The page can run our one script and reach nothing: no connection, frame or remote image. */
function page(assets: string, source: string): string {
  const nonce = randomUUID();
  const policy = [
    "default-src 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src ${source}`,
    `font-src ${source}`,
    "img-src data:",
    "base-uri 'none'",
    "form-action 'none'",
  ];
  return `<!doctype html>
<html lang="${currentLanguage()}">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <link rel="stylesheet" href="${assets}/style.css">
  </head>
  <body><script nonce="${nonce}" src="${assets}/view.js"></script></body>
</html>`;
}
