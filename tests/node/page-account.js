// A job, the user's figures and tokens, and both kinds of notification.

import assert from "node:assert/strict";
import { api, shows } from "./admin.js";
import { until } from "./company.js";
import { button, comesTo, done, finishes, isOnline, look, onPhone, sees, send } from "./page.js";
import { startPushService } from "./push-service.js";

const service = await startPushService();

await onPhone(async (page) => {
  await page.getByRole("link", { name: "New chat or job" }).click();
  await sees(page, /Files as synced/);
  await page.getByLabel("Prompt").fill("say Begun.\nappend notes.txt first");
  await page.getByLabel("Model").selectOption("scripted");
  await page.getByLabel("A command that checks").fill("grep first notes.txt");
  await look(page, "start");
  await button(page, "Start a job").dblclick();
  await sees(page, "The check passed");
  await send(page, "append notes.txt second\nsay Resumed.");
  await finishes(page, "Resumed.");
  await shows(page.locator(".standing"), /^Done .* Files as synced .* remote-llm jobs apply \w+$/);
  await look(page, "job");
  done("job");

  await page.goto("#/account");
  await shows(page.locator(".budget").first(), /Model tokens [1-9]\S* of 2M/);
  await shows(page.locator(".budget").nth(1), /of \$50\.00/);
  await shows(page.locator(".figures"), /gpt\S+ [1-9]/);
  await page.getByLabel("The new token's name").fill("script");
  await button(page, "Make a token").click();
  const headers = { authorization: `Bearer ${await page.locator(".secret").innerText()}` };
  const status = async () => (await fetch(new URL("/v1/me", page.url()), { headers })).status;
  assert.equal(await status(), 200);
  page.once("dialog", (dialog) => dialog.accept());
  await button(page.getByRole("listitem").filter({ hasText: "script" }), "Revoke").click();
  await comesTo(status, 401);
  done("tokens");

  const saveWebhook = async () => {
    await page.getByLabel("A webhook's address").fill(`${service.origin}/made-up-secret`);
    await button(page, "Save the webhook").click();
  };
  await api("PATCH", "settings", { networkPolicy: "off" });
  await saveWebhook();
  await sees(page, "the network policy does not allow 127.0.0.1");
  await api("PATCH", "settings", { networkPolicy: "open" });
  await saveWebhook();
  await sees(page, "a private or link-local address");
  await api("PATCH", "settings", { allowedHosts: [new URL(service.origin).host] });
  await saveWebhook();
  await sees(page, "Webhook: ");
  assert.doesNotMatch(await page.content(), /made-up-secret/);

  // Chromium's own push service is out of reach, so this one takes its place.
  await page.context().grantPermissions(["notifications"]);
  await page.evaluate((subscription) => {
    PushManager.prototype.subscribe = async ({ applicationServerKey }) => {
      window.subscribedWith = applicationServerKey;
      return subscription;
    };
  }, service.subscription);
  await button(page, "Notify this browser").click();
  await button(page, "Stop notifying this browser").waitFor();
  await button(page, "Send a test").click();
  await sees(page, "The test was sent.");
  assert.deepEqual([...service.signers], [await page.evaluate(() => window.subscribedWith)]);
  await page.locator(".sheet").evaluate((sheet) => sheet.scrollTo(0, 0));
  await look(page, "account");
  done("channels");

  await page.goto("#/start");
  await button(page, "Start a chat").click();
  await isOnline(page);
  await page.getByRole("combobox", { name: "Model" }).selectOption("scripted");
  await comesTo(() => page.getByRole("combobox", { name: "Model" }).inputValue(), "scripted");
  await send(page, 'say Medlar.\nform {"type":"object","properties":{}}');
  await until(() => service.hooks.length === 2 && service.pushes.length === 2);
  const { url } = service.hooks[1];
  await page.goto("#/");
  await shows(page.locator(".rows li").first(), /^say Medlar\. Waits for your answer/);
  await page.goto(url);
  await button(page, "Skip").click();
  await until(() => service.hooks.length === 3 && service.pushes.length === 3);
  const about = { version: 1, project: "project", url };
  assert.deepEqual(service.hooks.slice(1), [
    { ...about, event: "asks", text: "An agent waits for your answer in project." },
    { ...about, event: "ended", text: "A turn has ended in project." },
  ]);
  assert.deepEqual(service.pushes, service.hooks);

  const tools = await page.context().newCDPSession(page);
  const registered = new Promise((resolve) => {
    tools.on(
      "ServiceWorker.workerRegistrationUpdated",
      ({ registrations: [it] }) => it && resolve(it),
    );
  });
  await tools.send("ServiceWorker.enable");
  const { registrationId } = await registered;
  const [origin, data] = [new URL(url).origin, JSON.stringify(service.pushes[1])];
  const [worker] = page.context().serviceWorkers();
  await worker.evaluate(() => {
    const show = registration.showNotification.bind(registration);
    registration.showNotification = async (title, options) => {
      await show(title, options);
      self.shown = [options.body, options.data];
    };
  });
  await tools.send("ServiceWorker.deliverPushMessage", { origin, registrationId, data });
  await comesTo(
    () => worker.evaluate(() => self.shown),
    [service.pushes[1].text, new URL(url).hash],
  );
  done("notifications");
});
