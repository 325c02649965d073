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
    this.page = await browser.newPage({ viewport, colorScheme: "dark", permissions });
    this.page.setDefaultTimeout(DEADLINE);
    this.address = address;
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
    return this.chat.locator("textarea");
  }

  get statusItem(): Locator {
    return this.page.locator(".statusbar-item", { hasText: "Remote LLM" });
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

  async openFile(folder: Folder, name: string): Promise<void> {
    const path = join(folder.root, name);
    await this.quickOpen(path, basename(path));
    await this.page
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

  async send(text: string): Promise<void> {
    await this.prompt.fill(text);
    await this.prompt.press("Enter");
  }

  /** Waits for the answer, and then for the turn's changes to be on disk. */
  async finishes(answer: string): Promise<void> {
    await this.shows(answer);
    await this.chat.locator('[role=log][aria-busy="false"]').waitFor();
  }

  async choose(option: "Mode" | "Model", value: string): Promise<void> {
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

  /** Only where EDITOR_SCREENSHOTS names a folder. */
  async screenshot(name: string): Promise<void> {
    const folder = process.env.EDITOR_SCREENSHOTS;
    if (!folder) return;
    await this.page.mouse.move(WIDTH / 2, 10);
    await this.page.waitForTimeout(400);
    await this.page.screenshot({ path: join(folder, `editor-${name}.png`) });
  }
}
