/** An agent's question. */

import { useState } from "preact/hooks";
import { contentOf, type Field, fieldsOf, isComplete, isNumeric } from "../shared/form.ts";
import type { Question } from "../shared/messages.ts";
import { t } from "../shared/words.ts";
import { Button, Icon } from "./controls.tsx";
import { call } from "./host.ts";

export function Form({ question, isArmed }: { question: Question<"form">; isArmed: boolean }) {
  const { id, message, schema } = question;
  const fields = fieldsOf(schema);
  const isRepeated = fields.some(({ title, description }) =>
    [title, description].includes(message),
  );
  const [isIncomplete, setIncomplete] = useState(false);
  const submit = (event: SubmitEvent & { currentTarget: HTMLFormElement }) => {
    event.preventDefault();
    const entries = new FormData(event.currentTarget);
    const content = contentOf(fields, (name) => entries.getAll(name).map(String));
    if (isComplete(fields, content)) void call("answer", id, { action: "accept", content });
    else setIncomplete(true);
  };
  return (
    <form class="permission question" aria-label={t("Question")} onSubmit={submit}>
      <header>
        <Icon name="question" />
        <span role="alert">{t("The agent asks")}</span>
      </header>
      <div class="subject">
        {!isRepeated && <p class="message">{message}</p>}
        {fields.map((field) => (
          <Entry key={field.name} field={field} />
        ))}
      </div>
      <div class="buttons">
        <button type="submit" class="primary" disabled={!isArmed}>
          {t("Answer")}
        </button>
        <Button
          look="secondary"
          disabled={!isArmed}
          onClick={() => call("answer", id, { action: "decline" })}
        >
          {t("Skip")}
        </Button>
        {isIncomplete && <span role="alert">{t("An answer is missing, or does not fit.")}</span>}
      </div>
    </form>
  );
}

function Entry({ field }: { field: Field }) {
  const { name, type, title, description, options } = field;
  const label = title || description || name;
  if (type === "boolean") {
    return (
      <label class="option">
        <input type="checkbox" name={name} defaultChecked={field.default === true} />
        <Caption title={label} description={title && description} />
      </label>
    );
  }
  return (
    <fieldset>
      {(title || description || !options) && (
        <legend>
          <Caption title={label} description={title && description} />
        </legend>
      )}
      {options ? (
        <Options field={field} />
      ) : (
        <input
          name={name}
          aria-label={label}
          type={(isNumeric(type) ? "number" : "text") as "text"}
          step={type === "integer" ? 1 : "any"}
          min={field.minimum ?? undefined}
          max={field.maximum ?? undefined}
          minLength={field.minLength ?? undefined}
          maxLength={field.maxLength ?? undefined}
          required={field.isRequired}
          defaultValue={String(field.default ?? "")}
        />
      )}
    </fieldset>
  );
}

function Options({ field: { name, type, options, other, default: preset } }: { field: Field }) {
  const isSingle = type !== "array";
  // A radio button cannot be switched off by hand, and the text may be meant in its place.
  const dropChoice = ({ currentTarget }: { currentTarget: HTMLInputElement }) => {
    const ticked = currentTarget.parentElement?.querySelector<HTMLInputElement>(":checked");
    if (ticked && isSingle) ticked.checked = false;
  };
  return (
    <>
      {options?.map((option) => (
        <label key={option.const} class="option">
          <input
            type={(isSingle ? "radio" : "checkbox") as "radio"}
            name={name}
            value={option.const}
            defaultChecked={[preset].flat().includes(option.const)}
          />
          <Caption {...option} />
        </label>
      ))}
      {other && (
        <input
          type="text"
          name={other}
          aria-label={t("Other")}
          placeholder={t("Other")}
          onInput={dropChoice}
        />
      )}
    </>
  );
}

function Caption({ title, description }: { title: string; description?: string | null }) {
  return (
    <span class="caption">
      {title} {description && <span class="muted">{description}</span>}
    </span>
  );
}
