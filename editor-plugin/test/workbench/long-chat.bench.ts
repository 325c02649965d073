/** Measures how long a 5,000-message chat takes to open, and the frames while more streams in. */

import { join } from "node:path";
import { after, before } from "node:test";
import { CodeServer } from "./code-server.ts";
import { addUser, Folder, GATEWAY, script } from "./rig.ts";
import { SHOP } from "./shop.ts";
import { Workbench } from "./workbench.ts";

const TURNS = 100;
const OPENINGS = 7;
const PARAGRAPH =
  "The **subtotal** in `src/cart.ts:4` ignores quantities, so two teas cost as much as one.\n\n";
const MESSAGE = `${PARAGRAPH}\`\`\`ts\nconst total = items.reduce((sum, item) => sum + item.price, 0);\n\`\`\`\n\n`;

const server = new CodeServer();
const shop = new Folder(join(server.home, "shop"), SHOP);
const code = new Workbench();

before(async () => code.start(await server.start(), server.home));
after(() => code.stop().finally(() => server.stop()));

/** With its prompt, 50 messages: 25 answers that come in five chunks each, and 24 commands. */
function turn(number: number): string {
  const update = (fields: object) => `update ${JSON.stringify(fields)}`;
  const say = (text: string) =>
    update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
  const content = [{ type: "content", content: { type: "text", text: "ok\n".repeat(20) } }];
  const steps = Array.from({ length: 24 }, (_, place) => [
    ...(MESSAGE.match(/.{1,35}/gs) ?? []).map(say),
    update({
      sessionUpdate: "tool_call",
      toolCallId: `${place}`,
      title: "npm test",
      kind: "execute",
    }),
    update({
      sessionUpdate: "tool_call_update",
      toolCallId: `${place}`,
      status: "completed",
      content,
    }),
  ]);
  return [...steps.flat(), say(`End of turn ${number}.`)].join("\n");
}

function quantile(values: number[], share: number): string {
  return Number(values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))]).toFixed(
    0,
  );
}

code.step("a chat of 5,000 messages", async () => {
  server.client(shop.root, ["login", GATEWAY, "--token", (await addUser({ name: "bench" })).token]);
  for (let number = 1; number <= TURNS; number++) {
    const chat = number === 1 ? ["--model", "scripted"] : ["--continue"];
    server.client(shop.root, [...chat, "-p", turn(number)]);
  }
  await code.openChat({ folder: shop.root });
  await code.button("Continue as bench").click();

  // From the click on the chat to the frame after the one that has its last message.
  const times: number[] = [];
  for (let opening = 0; opening < OPENINGS; opening++) {
    if (opening > 0) await code.send("/new");
    await code.chat.locator(".recent > button").waitFor();
    await code.page.waitForTimeout(2000);
    const open = async (button: HTMLElement, last: string) => {
      const start = performance.now();
      button.click();
      const shown = () => [...document.querySelectorAll(".answer")].at(-1)?.textContent;
      while (shown() !== last) await new Promise(requestAnimationFrame);
      await new Promise(requestAnimationFrame);
      return performance.now() - start;
    };
    times.push(await code.chat.locator(".recent > button").evaluate(open, `End of turn ${TURNS}.`));
  }

  const chunks = MESSAGE.repeat(40).match(/.{1,8}/gs) ?? [];
  await script([...chunks.flatMap((chunk) => [chunk, 10]), "The very end."]);
  await code.choose("Model", "gpt");
  await code.send("Go on");
  await code.chat.locator("[aria-busy=true]").waitFor();
  const frames = await code.chat.getByRole("log").evaluate(async (log) => {
    const stamps: number[] = [];
    while (log.ariaBusy === "true") stamps.push(await new Promise(requestAnimationFrame));
    return stamps.slice(1).map((stamp, place): number => stamp - Number(stamps[place]));
  });
  await code.finishes("The very end.");
  // `scripts/bench` reads this line.
  const figures = [quantile(times, 0.5), quantile(frames, 0.5), quantile(frames, 1)];
  console.log(`figures: [${figures}]`);
});
