/** VS Code in Chromium, driven as a user drives it. */

import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { test } from "node:test";
import { chromium, type FrameLocator, type Locator, type Page } from "playwright-core";
import { DEADLINE, eventually, type Folder, GATEWAY } from "./rig.ts";

export const WIDTH = 1280;
const WEBVIEW = 'iframe.webview.ready[src*="extensionId=remote-llm.remote-llm"]';

export class Workbench {
  page!: Page;
  private address = "";
  private hasFailed = false;

  async start(address: string, home: string): Promise<void> {
    const env = { PATH: String(process.env.PATH), HOME: home };
    const browser = await chromium.launch({ executablePath: "/usr/bin/chromium", env });
    const viewport = { width: WIDTH, height: 800 };
    const permissions = ["clipboard-read", "clipboard-write"];
    // Another zone than the extension's, as with a remote workspace.
    const options = {
      viewport,
      colorScheme: "dark",
      permissions,
      timezoneId: "Asia/Tokyo",
    } as const;
    const context = await browser.newContext(options);
    context.setDefaultTimeout(DEADLINE);
    this.page = await context.newPage();
    this.address = address;
  }

  /** Another tab of the same browser. */
  async secondTab(): Promise<Workbench> {
    const other = new Workbench();
    other.page = await this.page.context().newPage();
    other.address = this.address;
    return other;
  }

  async stop(): Promise<void> {
    await this.page.context().browser()?.close();
  }

  /** A suite's steps build on each other, so after one failure the rest fail at once. */
  step(name: string, work: () => Promise<void>): void {
    test(name, async () => {
      if (this.hasFailed) throw new Error("an earlier step failed");
      try {
        await work();
      } catch (error) {
        this.hasFailed = true;
        const path = join(tmpdir(), `remote-llm-editor-${process.pid}-${Date.now()}.png`);
        await this.page.screenshot({ path });
        console.error(`The screen at the failure is in ${path}`);
        throw error;
      }
    });
  }

  get frame(): Locator {
    return this.page.locator(WEBVIEW).last();
  }

  get chat(): FrameLocator {
    return this.frame.contentFrame().frameLocator("#active-frame");
  }

  get prompt(): Locator {
    return this.chat.locator(".composer textarea");
  }

  get statusItem(): Locator {
    return this.page.locator(".statusbar-item", { hasText: "Remote LLM" });
  }

  get lastCard(): Locator {
    return this.chat.locator(".changes").last();
  }

  toast(text: string | RegExp): Locator {
    return this.page.locator(".notification-toast", { hasText: text });
  }

  lens(text: string): Locator {
    return this.page.locator(".codelens-decoration:visible", { hasText: text });
  }

  /** Presses a button of the editor's own dialog. */
  answer(question: string, button: string): Promise<void> {
    return this.button(button, this.page.getByRole("dialog").filter({ hasText: question })).click();
  }

  button(name: string, within: Locator | FrameLocator = this.chat): Locator {
    return within.getByRole("button", { name, exact: true });
  }

  shows(text: string | RegExp): Promise<void> {
    return this.chat.getByText(text).first().waitFor();
  }

  editorShows(text: string): Promise<void> {
    return this.page.locator(".view-line:visible", { hasText: text }).first().waitFor();
  }

  async visit(query: Record<string, string>): Promise<void> {
    await this.page.goto(`${this.address}?${new URLSearchParams(query)}`);
  }

  async openChat(query: Record<string, string>): Promise<void> {
    await this.visit(query);
    await this.statusItem.click();
  }

  async signIn(token: string, gateway = GATEWAY): Promise<void> {
    await this.chat.locator("[name=gateway]").fill(gateway);
    await this.chat.locator("[name=token]").fill(token);
    await this.chat.locator("[name=token]").press("Enter");
  }

  /** Signs in on the first run, and gives the chat its usual width. */
  async begin(folder: string, token: string): Promise<void> {
    await this.openChat({ folder });
    await this.shows("Sign in to Remote LLM");
    await this.widen();
    await this.signIn(token);
    await this.shows("What shall we do in");
  }

  async newChat(): Promise<void> {
    await this.command("Remote LLM: New Chat");
    await this.shows("What shall we do in");
  }

  /** Picks the row with `label`, after typing `typed` into Quick Open. */
  async quickOpen(typed: string, label: string): Promise<void> {
    // A key that is pressed inside a webview reaches the workbench only some time later.
    await this.page.locator(".part.statusbar").click({ position: { x: WIDTH / 2, y: 10 } });
    await this.page.keyboard.press("F1");
    await this.page.locator(".quick-input-box input").fill(typed);
    await this.pick(label);
  }

  async pick(label: string): Promise<void> {
    await this.page
      .locator(".quick-input-list .monaco-list-row.focused", { hasText: label })
      .waitFor();
    await this.page.keyboard.press("Enter");
  }

  command(title: string): Promise<void> {
    return this.quickOpen(`>${title}`, title);
  }

  async reload(): Promise<void> {
    await Promise.all([this.page.waitForEvent("load"), this.command("Developer: Reload Window")]);
  }

  /** Waits until the browser has stored `text` of the extension's state, as it does now and then. */
  isStored(text: string): Promise<void> {
    const search = async (text: string) => {
      const result = <Value>(request: IDBRequest<Value>) =>
        new Promise<Value>((done) =>
          request.addEventListener("success", () => done(request.result)),
        );
      for (const { name = "" } of await indexedDB.databases()) {
        if (!name.startsWith("vscode-web-state-db")) continue;
        const database = await result(indexedDB.open(name));
        const store = database.transaction("ItemTable").objectStore("ItemTable");
        const state = await result(store.get("remote-llm.remote-llm"));
        database.close();
        if (String(state).includes(text)) return true;
      }
      return false;
    };
    return eventually(async () => assert(await this.page.evaluate(search, text)));
  }

  async openFile(folder: Folder, name: string): Promise<void> {
    await this.quickOpen(join(folder.root, name), basename(name));
    await this.edits(folder, name);
  }

  /** Waits until the cursor is in that file. */
  edits(folder: Folder, name: string): Promise<void> {
    const path = join(folder.root, name);
    return this.page
      .locator(`.editor-instance .monaco-editor.focused[data-uri$="${path}"]`)
      .waitFor();
  }

  /** Types at the end of the line that holds `text`. */
  async typeAfter(text: string, typed: string): Promise<void> {
    await this.page.locator(".view-line:visible", { hasText: text }).first().click();
    await this.page.keyboard.press("End");
    await this.page.keyboard.insertText(typed);
    await this.editorShows(typed.trim());
  }

  async pasteImage(): Promise<void> {
    await this.prompt.evaluate(async (field) => {
      const canvas = new OffscreenCanvas(60, 40);
      canvas.getContext("2d")?.fillRect(10, 10, 40, 20);
      const clipboardData = new DataTransfer();
      clipboardData.items.add(
        new File([await canvas.convertToBlob()], "a.png", { type: "image/png" }),
      );
      field.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
    });
    await this.chat.locator(".composer img").waitFor();
  }

  /** The usual key queues during a turn, so a step need not know whether the last has ended. */
  async send(text: string, key = "Alt+Enter"): Promise<void> {
    await this.prompt.fill(text);
    await this.prompt.press(key);
  }

  /** Waits for the answer, and then for the turn's changes to be on disk. */
  async finishes(answer: string): Promise<void> {
    await this.shows(answer);
    await this.chat.locator('[role=log][aria-busy="false"]').waitFor();
  }

  async choose(option: "Mode" | "Model" | "Effort", value: string): Promise<void> {
    const picker = this.chat.getByLabel(option, { exact: true });
    await picker.selectOption(value);
    await eventually(async () => assert.equal(await picker.inputValue(), value));
  }

  /** Hides the Explorer, and drags the chat to a width that people give it. */
  async widen(): Promise<void> {
    await this.page.getByRole("tab", { name: /^Explorer/ }).click();
    const { mouse } = this.page;
    await mouse.move(Number((await this.frame.boundingBox())?.x) - 1, 50);
    await mouse.down();
    await mouse.move(WIDTH - 440, 50, { steps: 3 });
    await mouse.up();
  }

  /** For the docs, and only where EDITOR_SCREENSHOTS names a folder. */
  async screenshot(name: string, part: Locator | Page = this.page): Promise<void> {
    const folder = process.env.EDITOR_SCREENSHOTS;
    if (!folder) return;
    await this.page.mouse.move(WIDTH / 2, 10);
    await this.page.waitForTimeout(400);
    await part.screenshot({ path: join(folder, `editor-${name}.png`) });
  }
}
