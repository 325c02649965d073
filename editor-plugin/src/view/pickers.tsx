import type { SessionConfigOption } from "@agentclientprotocol/sdk";
import type { ChatState } from "../shared/messages.ts";
import { t, told } from "../shared/words.ts";
import { Icon } from "./controls.tsx";
import { call } from "./host.ts";

const ICONS: Record<string, string> = { model: "sparkle", mode: "shield", effort: "dashboard" };

/** Model, mode and effort, then whatever options the agent has of its own. */
export function Pickers({ chat, review }: { chat: ChatState; review: boolean }) {
  return (
    <div class="pickers">
      {chat.options.map((option) => (
        <Picker
          key={option.id}
          option={option}
          pin={option.id === "model" ? chat.me?.pinnedModel : null}
        />
      ))}
      {review && (
        <span class="reviewing" title={t("A turn's changes are held until you apply them.")}>
          <Icon name="eye" /> {t("Review on")}
        </span>
      )}
    </div>
  );
}

function Picker({ option, pin }: { option: SessionConfigOption; pin?: string | null }) {
  const name = told(option.name, option.name);
  if (option.type !== "select") return null;
  const choices = option.options.flatMap((each) => ("options" in each ? each.options : [each]));
  // A pin to an agent leaves the choice among its models.
  const isLocked = Boolean(pin) && choices.length === 1;
  // An agent's own options have no icon to tell them by, and values such as "Off".
  const prefix = option.id in ICONS ? "" : `${name}: `;
  const choose = async ({ currentTarget: select }: { currentTarget: HTMLSelectElement }) => {
    const { value } = select;
    // It shows what the gateway has, which a refused choice does not change.
    select.value = option.currentValue;
    await call("setOption", option.id, value);
  };
  return (
    <label class="picker" title={pin ? t("Your admin has pinned the model {0}.", pin) : name}>
      <Icon name={isLocked ? "lock" : (ICONS[option.id] ?? "settings")} />
      <select aria-label={name} value={option.currentValue} disabled={isLocked} onChange={choose}>
        {choices.map(({ value, name, description }) => (
          <option
            key={value}
            value={value}
            data-about={description && told(`about ${value}`, description)}
          >
            {prefix + told(name, name)}
          </option>
        ))}
      </select>
    </label>
  );
}
