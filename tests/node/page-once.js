// Reloads, cuts, a second tab and a restart. Each turn appends to the file `ran`, which the test reads.

import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { pause } from "./admin.js";
import { until } from "./company.js";
import {
  button,
  comesTo,
  done,
  finishes,
  isOnline,
  listen,
  onPhone,
  openChat,
  pick,
  says,
  sees,
  send,
} from "./page.js";

const { COPY, LINK } = process.env;

/** Between the browser and the gateway. It can lose what goes either way. */
const line = { sockets: new Set(), up: true, down: true, isOpen: true, lost: 0 };
const link = new URL(LINK);
const gatewayPort = link.port;
link.port = await listen(
  createServer((near) => {
    if (!line.isOpen) return near.destroy();
    const far = connect(gatewayPort, "127.0.0.1");
    let isSocket = false;
    for (const [from, to, way] of [
      [near, far, "up"],
      [far, near, "down"],
    ]) {
      line.sockets.add(from);
      from.on("data", (data) => {
        isSocket ||= data.includes("GET /app/ws/");
        if (line[way] || !isSocket) to.write(data);
        else line.lost += 1;
      });
      from.on("error", () => {}).on("close", () => to.destroy());
    }
  }),
);

function cut(then = {}) {
  for (const socket of line.sockets) socket.destroy();
  Object.assign(line, { sockets: new Set(), up: true, down: true, isOpen: true, lost: 0 }, then);
}

const release = (name) => writeFileSync(`${COPY}/${name}`, "");
const shown = (page) => page.locator(".prompt, .answer").allInnerTexts();
const chunks = async (page) =>
  (await page.locator(".answer").last().innerText()).match(/\d+/g).map(Number);

await onPhone(async (page) => {
  await openChat(page, "say Hello.");
  const draft = page.getByRole("textbox", { name: "Prompt" });

  await send(
    page,
    "append ran reloaded\ncount 1 200\nwait-for a\ncount 201 400\nwait-for b\ncount 401 600",
  );
  await says(page, "chunk 200");
  await draft.fill("A draft");
  release("a");
  await page.reload();
  await says(page, "chunk 400");
  await comesTo(() => draft.inputValue(), "A draft");
  done("reload");

  release("b");
  cut();
  await finishes(page, "chunk 600");
  assert.deepEqual(
    await chunks(page),
    Array.from({ length: 600 }, (_, place) => place + 1),
  );

  // The gateway never gets this prompt before the page is reloaded.
  await isOnline(page);
  cut({ isOpen: false });
  await sees(page, "The connection dropped");
  await send(page, "append ran unheard\nsay First.");
  await page.locator(".prompt", { hasText: "unheard" }).waitFor();
  await page.goto("about:blank");
  cut();
  await page.goBack();
  await finishes(page, "First.");

  // It gets this one, and the page hears nothing of that.
  line.down = false;
  await send(page, "append ran unanswered\nwrite heard yes\nsay Second.");
  await until(() => existsSync(`${COPY}/heard`));
  cut();
  await finishes(page, "Second.");
  done("lost link");

  const second = await page.context().newPage();
  await second.goto(page.url());
  await isOnline(second);
  await pick(page, "Mode", "ask");
  await send(page, "ask Append to the file\nappend ran allowed\nsay Third.");
  const allow = (tab) => tab.locator(".permission button.primary");
  await allow(second).waitFor();
  await allow(page).click({ trial: true });
  // The answer is lost on its way, and the page gives it again.
  line.up = false;
  await allow(page).click();
  await until(() => line.lost > 0);
  cut();
  await Promise.all([finishes(page, "Third."), finishes(second, "Third.")]);
  assert.equal(await second.locator(".permission").count(), 0);
  assert.deepEqual(await shown(second), await shown(page));
  await second.close();
  done("second tab");

  const queue = (text) => send(page, text, "Queue for after this turn (Tab)");
  await send(page, "say Waiting.\nwait-for c");
  await says(page, "Waiting.");
  await queue("append ran removed");
  await queue("append ran queued\nsay Fourth.\nwait");
  await queue("append ran resumed\nsay Fifth.");
  await page.reload();
  await isOnline(page);
  await button(page, "Remove").first().click();
  await comesTo(() => page.locator(".queue li").count(), 2);
  release("c");
  await says(page, "Fourth.");
  await button(page, "Stop").click();
  await sees(page, "Not sent");
  await button(page, "Send now").click();
  await finishes(page, "Fifth.");
  done("queue");

  await pause("restart");
  await send(page, "append ran restarted\nsay Sixth.");
  await finishes(page, "Sixth.");
  const before = await shown(page);
  assert.equal(await page.locator(".prompt").count(), 9);
  await page.reload();
  await says(page, "Sixth.");
  assert.deepEqual(await shown(page), before);
  done("restart");
}, link.href);
