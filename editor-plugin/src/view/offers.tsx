/** What the user may take or leave: a running turn's changes, a port, and sending their own setup. */

import type { PersonalOffer } from "../shared/contract.ts";
import type { ChatState, Port } from "../shared/messages.ts";
import { visible } from "../shared/text.ts";
import { t, told } from "../shared/words.ts";
import { Counts, FILE_ICONS } from "./changes.tsx";
import { Button, Fold, Icon, PathLabel } from "./controls.tsx";
import { call } from "./host.ts";

export function SoFar({ files, count }: ChatState["soFar"]) {
  const sum = (side: "added" | "removed") => files.reduce((sum, file) => sum + file[side], 0);
  const summary = (
    <>
      <Icon name="diff-multiple" />
      <span class="title">
        {t("Changed so far: {0}", count)} <Counts added={sum("added")} removed={sum("removed")} />
      </span>
      <Button look="link" onClick={() => call("run", "applyChanges")}>
        {t("Apply now")}
      </Button>
    </>
  );
  return (
    <Fold class="tray so-far" summary={summary}>
      {() => (
        <ul>
          {files.map(({ path, kind, added, removed }) => (
            <li key={path} class="file">
              <Button icon={FILE_ICONS[kind]} title={path} onClick={() => call("openSoFar", path)}>
                <PathLabel path={path} />
              </Button>
              <Counts added={added} removed={removed} />
            </li>
          ))}
          {count > files.length && <li>{t("and {0} more", count - files.length)}</li>}
        </ul>
      )}
    </Fold>
  );
}

export function PortRow({ port, localPort }: Port) {
  const text =
    localPort === null
      ? t("Port {0} is listening in the sandbox", port)
      : t("Port {0} is at localhost:{1}", port, localPort);
  return (
    <div class="tray row port" role="status">
      <Icon name="plug" />
      <span class="title" title={text}>
        {text}
      </span>
      <Button look="link" onClick={() => call("openPort", port)}>
        {t("Open in browser")}
      </Button>
      <Button icon="close" title={t("Dismiss")} onClick={() => call("dismissPort", port)} />
    </div>
  );
}

export function PersonalSetup({ gateway, items, leftOut }: PersonalOffer) {
  const row = (path: string, remark: string) => (
    <li key={path} title={`${visible(path)}: ${remark}`}>
      <span class="path">~/{visible(path)}</span>
      <span class="muted">{remark}</span>
    </li>
  );
  return (
    <section class="tray personal" aria-label={t("Your own setup")}>
      <strong>
        <Icon name="person" /> {t("Your own setup")}
      </strong>
      <p>{t("Send these to {0} for the agents to use, and keep them current?", gateway)}</p>
      <ul class="skipped">
        {items.map(({ path, remark }) => row(path, told(remark, remark)))}
        {leftOut.map(({ path, remark }) => row(path, t("left out: {0}", remark)))}
      </ul>
      <div class="buttons">
        <Button look="secondary" onClick={() => call("answerPersonal", true)}>
          {t("Send my setup")}
        </Button>
        <Button look="secondary" onClick={() => call("answerPersonal", false)}>
          {t("Do not send")}
        </Button>
      </div>
    </section>
  );
}
