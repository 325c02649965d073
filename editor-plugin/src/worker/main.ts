/** The page's service worker. It shows pushes, and neither caches nor sees any request. */

const worker = self as unknown as ServiceWorkerGlobalScope;

worker.addEventListener("install", () => void worker.skipWaiting());

worker.addEventListener("push", (event) => {
  const { text, url } = (event.data?.json() ?? {}) as { text: string; url: string };
  const place = new URL(url).hash;
  // A chat's newer notification replaces its older one.
  const options = { body: text, data: place, tag: place || "test", renotify: true };
  event.waitUntil(worker.registration.showNotification("Remote LLM", options));
});

worker.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(open(worker.registration.scope + event.notification.data));
});

async function open(address: string): Promise<unknown> {
  const tabs = await worker.clients.matchAll({ type: "window", includeUncontrolled: true });
  return tabs.find((tab) => tab.url === address)?.focus() ?? worker.clients.openWindow(address);
}
