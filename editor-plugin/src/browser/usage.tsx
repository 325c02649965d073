/** The user's budgets, and what each period has used. */

import { compact, currentLanguage, dollars, moment, t } from "../shared/words.ts";
import type { Account, Figures } from "./bodies.ts";

export function Usage({ account: { own, shared, periods } }: { account: Account }) {
  const { tokensUsed, tokenLimit, costUsed, costLimit, resetAt } = own;
  const of = (used: string, limit: string | null) => (limit ? t("{0} of {1}", used, limit) : used);
  const tokens = of(compact(tokensUsed), tokenLimit === null ? null : compact(tokenLimit));
  const cost = of(dollars(costUsed), costLimit === null ? null : dollars(costLimit));
  const used = periods.filter(({ models }) => models.length > 0);
  return (
    <>
      <h2>{t("Usage")}</h2>
      <Budget name={t("Model tokens")} text={tokens} used={tokensUsed} limit={tokenLimit} />
      <Budget name={t("Cost")} text={cost} used={costUsed} limit={costLimit} />
      <p class="muted">{t("Resets {0}", moment(resetAt))}</p>
      {shared.map(({ group, percent, resetAt }) => (
        <div key={group} title={t("Resets {0}", moment(resetAt))}>
          <Budget
            name={group === null ? t("The team's budget") : t("The budget of {0}", group)}
            text={`${percent}%`}
            used={percent}
            limit={100}
          />
        </div>
      ))}
      {used.map(({ start, models, ...sum }) => (
        <table key={start} class="figures">
          <thead>
            <tr>
              <th>
                {t(
                  "From {0}",
                  new Date(start).toLocaleDateString(currentLanguage(), { dateStyle: "medium" }),
                )}
              </th>
              <th>{t("Model tokens")}</th>
              <th>{t("Cost")}</th>
            </tr>
          </thead>
          <tbody>
            {models.map(({ model, ...figures }) => (
              <Line key={model} name={model} {...figures} />
            ))}
            {models.length > 1 && <Line name={t("All")} {...sum} />}
          </tbody>
        </table>
      ))}
    </>
  );
}

interface BudgetProps {
  name: string;
  text: string;
  used: number;
  limit: number | null;
}

function Budget({ name, text, used, limit }: BudgetProps) {
  return (
    <p class="budget">
      <span>{name}</span> <strong>{text}</strong>
      {limit !== null && <progress aria-label={name} value={limit ? used / limit : 1} />}
    </p>
  );
}

function Line({ name, total, cost }: Figures & { name: string }) {
  return (
    <tr>
      <td>{name}</td>
      <td>{compact(total)}</td>
      <td>{cost === null ? t("No price") : dollars(cost)}</td>
    </tr>
  );
}
