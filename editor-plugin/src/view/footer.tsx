import type { ChatState } from "../shared/messages.ts";
import { compact, dollars, moment, t } from "../shared/words.ts";
import { Button } from "./controls.tsx";
import { call } from "./host.ts";

/** The connection, the folder, and how much is left of the context and of the user's limits. */
export function Footer({ chat, severalFolders }: { chat: ChatState; severalFolders: boolean }) {
  const { connection, folder, context, me } = chat;
  const states = {
    opening: t("Connecting…"),
    online: t("Connected"),
    offline: t("Reconnecting…"),
    closed: t("Not connected"),
  };
  const fill = context && Math.min(100, Math.round((100 * context.used) / (context.size || 1)));
  return (
    <footer>
      <span
        class={`light ${connection}`}
        role="img"
        aria-label={states[connection]}
        title={states[connection]}
      />
      {severalFolders ? (
        <Button
          icon="root-folder"
          title={t("Start a chat in another folder")}
          onClick={() => call("chooseFolder")}
        >
          {folder}
        </Button>
      ) : (
        <span class="path">{folder ?? t("No folder is open")}</span>
      )}
      <span class="gap" />
      {context && (
        <span
          class="fill"
          title={t(
            "The context holds {0} of {1} tokens",
            compact(context.used),
            compact(context.size),
          )}
        >
          <svg viewBox="0 0 16 16" aria-hidden="true">
            <circle cx="8" cy="8" r="6" />
            <circle cx="8" cy="8" r="6" pathLength={100} stroke-dasharray={`${fill} 100`} />
          </svg>
          {fill}%
        </span>
      )}
      {me && me.costLimit !== null && (
        <span class={me.nearLimit ? "low" : ""} title={t("Resets {0}", moment(me.resetAt))}>
          {t("{0} left", dollars(Math.max(0, me.costLimit - me.costUsed)))}
        </span>
      )}
      {me && me.tokenLimit !== null && (
        <span class={me.nearLimit ? "low" : ""} title={t("Resets {0}", moment(me.resetAt))}>
          {t("{0} tokens left", compact(Math.max(0, me.tokenLimit - me.tokensUsed)))}
        </span>
      )}
    </footer>
  );
}
