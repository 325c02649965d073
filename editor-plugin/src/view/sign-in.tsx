/** What is shown while there is no chat. */

import { useState } from "preact/hooks";
import type { AccountState } from "../shared/messages.ts";
import { t } from "../shared/words.ts";
import { Button, Icon, Loading, Logo, Problem } from "./controls.tsx";
import { call } from "./host.ts";

export function AccountScreen({ account }: { account: AccountState }) {
  if (account.phase === "signedOut") return <SignIn key={account.gateway} {...account} />;
  if (account.phase !== "broken") return <Loading />;
  return (
    <div class="welcome">
      <Logo />
      <h1>{t("Not connected")}</h1>
      <Problem failure={account.failure} />
      <div class="buttons">
        <Button look="primary" onClick={() => call("reconnect")}>
          {t("Try again")}
        </Button>
        <Button look="secondary" onClick={() => call("signOut")}>
          {t("Sign out")}
        </Button>
      </div>
    </div>
  );
}

function SignIn({ gateway, failure, cliLogin }: AccountState & { phase: "signedOut" }) {
  const [problem, setProblem] = useState(failure);
  const [isChecking, setChecking] = useState(false);
  const submit = async (event: SubmitEvent) => {
    event.preventDefault();
    const fields = new FormData(event.target as HTMLFormElement);
    const field = (name: string) => String(fields.get(name));
    setChecking(true);
    setProblem((await call("signIn", field("gateway"), field("token"))) ?? null);
    setChecking(false);
  };
  return (
    <form class="welcome" onSubmit={submit}>
      <Logo />
      <h1>{t("Sign in to Remote LLM")}</h1>
      <p class="muted">
        {t("Coding agents run on your team's server, on a copy of your project.")}
      </p>
      {cliLogin && (
        <div class="fields">
          <Button look="primary" icon="terminal" onClick={() => call("adoptCliLogin")}>
            {t("Continue as {0}", cliLogin.name)}
          </Button>
          <p class="muted">{t("The terminal's login for {0}", cliLogin.gateway)}</p>
          <hr />
        </div>
      )}
      <div class="fields">
        <label>
          {t("Gateway address")}
          <input
            name="gateway"
            defaultValue={gateway}
            placeholder="https://llm.example.com"
            required
          />
        </label>
        <label>
          {t("Token")}
          <input name="token" type="password" autocomplete="off" />
        </label>
        {problem && <Problem failure={problem} />}
        <button type="submit" class={cliLogin ? "secondary" : "primary"} disabled={isChecking}>
          {isChecking && <Icon name="loading" />}
          {t("Sign in")}
        </button>
        <p class="muted">
          {t(
            "Without a token or an invitation, you sign in with your browser. The token is kept in Secret Storage.",
          )}
        </p>
      </div>
    </form>
  );
}
