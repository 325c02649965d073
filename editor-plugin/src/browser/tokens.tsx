/** What can sign in as the user: their tokens and browsers. */

import { useState } from "preact/hooks";
import { visible } from "../shared/text.ts";
import { ago, moment, t } from "../shared/words.ts";
import { Button } from "../view/controls.tsx";
import type { Account, TokenInfo } from "./bodies.ts";
import { attempt } from "./complaint.tsx";
import { Form } from "./form.tsx";
import { request } from "./http.ts";

export function Tokens({ account, reload }: { account: Account; reload(): void }) {
  const [made, setMade] = useState<{ id: string; token: string }>();
  const create = async (field: (name: string) => string) => {
    setMade(await request("POST", "v1/tokens", { name: field("name") }));
    reload();
  };
  const revoke = async ({ id, name }: TokenInfo) => {
    const question = t(
      "Revoke “{0}”? Its turns and jobs stop, and the browsers that it signed in are signed out.",
      name,
    );
    if (!confirm(question)) return;
    await attempt(() => request("DELETE", `v1/tokens/${id}`));
    if (id === made?.id) setMade(undefined);
    reload();
  };
  return (
    <>
      <h2>{t("Access tokens")}</h2>
      <ul class="tokens">
        {account.tokens.map((token) => (
          <li key={token.id}>
            <div>
              <strong>{visible(token.name)}</strong>{" "}
              {token.id === account.thisBrowser && <span class="badge">{t("This browser")}</span>}
              <p class="muted">{factsOf(token)}</p>
            </div>
            <Button look="secondary" onClick={() => revoke(token)}>
              {t("Revoke")}
            </Button>
          </li>
        ))}
      </ul>
      {made && (
        <div role="status">
          <p>{t("Copy it now. It is not shown again.")}</p>
          <pre class="panel command secret">{made.token}</pre>
        </div>
      )}
      <Form action={t("Make a token")} submit={create}>
        <label>
          {t("The new token's name")}
          <input name="name" required maxLength={64} autocomplete="off" />
        </label>
      </Form>
    </>
  );
}

function factsOf({ kind, lastUsedAt, expiresAt }: TokenInfo): string {
  const use = lastUsedAt ? t("Used {0}", ago(lastUsedAt)) : t("Never used");
  // Use renews the others.
  const ends = expiresAt && ["plain", "invitation"].includes(kind);
  return ends ? `${use} · ${t("Expires {0}", moment(expiresAt))}` : use;
}
