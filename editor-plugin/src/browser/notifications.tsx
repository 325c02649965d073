/** Where the user is told that a turn has ended or asks. */

import { useState } from "preact/hooks";
import { t } from "../shared/words.ts";
import { Button, Problem } from "../view/controls.tsx";
import type { NotificationChoices } from "./bodies.ts";
import { attempt, dismissComplaint } from "./complaint.tsx";
import { Form } from "./form.tsx";
import { get, request } from "./http.ts";
import { useLoaded } from "./loading.ts";

export function Notifications() {
  const { value, failure, reload } = useLoaded(() => get<NotificationChoices>("v1/notifications"));
  const [wasSent, setSent] = useState(false);
  if (!value) return failure ? <Problem failure={failure} /> : null;
  const { webhook, pushesHere, pushKey } = value;
  const act = (action: () => Promise<unknown>) => async () => {
    dismissComplaint();
    setSent(false);
    await attempt(action);
    reload();
  };
  const setWebhook = (address: string | null) =>
    request("PUT", "v1/notifications/webhook", address);
  const test = () => request("POST", "v1/notifications/test").then(() => setSent(true));
  return (
    <>
      <h2>{t("Notifications")}</h2>
      <p class="muted">
        {t("When a turn ends or asks. They name the project, and hold no code or prompt.")}
      </p>
      {"PushManager" in window ? (
        <Button
          look="secondary"
          icon={pushesHere ? "bell-slash" : "bell"}
          onClick={act(pushesHere ? unsubscribe : () => subscribe(pushKey))}
        >
          {pushesHere ? t("Stop notifying this browser") : t("Notify this browser")}
        </Button>
      ) : (
        <p>
          {t(
            "This browser takes no pushes here. On an iPhone, add the page to the Home Screen first.",
          )}
        </p>
      )}
      {webhook ? (
        <p class="webhook">
          <span class="title">{t("Webhook: {0}", webhook)}</span>
          <Button look="secondary" onClick={act(() => setWebhook(null))}>
            {t("Remove")}
          </Button>
        </p>
      ) : (
        <Form
          action={t("Save the webhook")}
          submit={(field) => setWebhook(field("address")).then(reload)}
        >
          <label>
            {t("A webhook's address")}
            <input name="address" type="url" required autocomplete="off" placeholder="https://" />
          </label>
        </Form>
      )}
      {(webhook || pushesHere) && (
        <Button look="secondary" onClick={act(test)}>
          {t("Send a test")}
        </Button>
      )}
      {wasSent && <p role="status">{t("The test was sent.")}</p>}
    </>
  );
}

async function subscribe(applicationServerKey: string): Promise<void> {
  // Safari asks only straight after a tap, so this comes first.
  if ((await Notification.requestPermission()) !== "granted") {
    throw new Error(t("The browser's settings do not allow notifications from this site."));
  }
  await navigator.serviceWorker.register("worker.js");
  const { pushManager } = await navigator.serviceWorker.ready;
  // An earlier one may be for another key, or another user's.
  await (await pushManager.getSubscription())?.unsubscribe();
  const subscription = await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey });
  await request("PUT", "v1/notifications/push", subscription);
}

async function unsubscribe(): Promise<void> {
  await request("PUT", "v1/notifications/push", null);
  const registration = await navigator.serviceWorker.getRegistration();
  await registration?.unregister();
}
