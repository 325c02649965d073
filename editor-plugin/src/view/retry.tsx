/** A prompt's first result beside another model's, to choose from. */

import type { Attempt } from "../shared/contract.ts";
import type { Retry } from "../shared/messages.ts";
import { compact, t } from "../shared/words.ts";
import { Counts } from "./changes.tsx";
import { Button, Icon, Problem } from "./controls.tsx";
import { call } from "./host.ts";
import { Markdown } from "./markdown.tsx";

export function Retried({ retry: { title, comparison, failure } }: { retry: Retry }) {
  return (
    <section class="retry" aria-label={t("Retry")}>
      <header class="row">
        <Icon name={comparison || failure ? "git-compare" : "loading"} />
        <span class="title">{t("Another try of “{0}”", title)}</span>
        {!comparison && (
          <Button look="link" onClick={() => call("keepAttempt", "original")}>
            {t("Cancel")}
          </Button>
        )}
      </header>
      {failure && <Problem failure={failure} />}
      {comparison && (
        <div class="attempts">
          <Result side="original" attempt={comparison.original} />
          <Result side="retried" attempt={comparison.retried} />
        </div>
      )}
      {comparison && comparison.laterPrompts > 0 && (
        <p class="notice">
          <Icon name="warning" />{" "}
          {t(
            "Taking the retry drops later prompts, with their changes: {0}.",
            comparison.laterPrompts,
          )}
        </p>
      )}
    </section>
  );
}

function Result({ side, attempt }: { side: "original" | "retried"; attempt: Attempt }) {
  const { model, answer, failure, usage, seconds, files, patch } = attempt;
  const tokens = usage.input + usage.cacheRead + usage.cacheWrite + usage.output;
  const isOriginal = side === "original";
  return (
    <article class="attempt panel">
      <header>
        <strong>{isOriginal ? t("First: {0}", model) : t("Retry: {0}", model)}</strong>
        <span class="muted">
          {seconds >= 1 && `${t("{0} s", Math.round(seconds))} · `}
          {t("{0} tokens", compact(tokens))}
        </span>
      </header>
      {failure && <Problem failure={failure} />}
      <Markdown text={answer} />
      <div class="buttons">
        <Button look="secondary" onClick={() => call("keepAttempt", side)}>
          {isOriginal ? t("Keep the first") : t("Take the retry")}
        </Button>
        <Button
          look="link"
          disabled={!patch}
          onClick={() => call("openText", `${model}.diff`, patch ?? "")}
        >
          {t("Files: {0}", files)}
          {patch && <Counts added={attempt.added} removed={attempt.removed} />}
        </Button>
      </div>
    </article>
  );
}
