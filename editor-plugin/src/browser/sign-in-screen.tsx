import type { ComponentChildren } from "preact";
import { t } from "../shared/words.ts";
import { Logo, Problem } from "../view/controls.tsx";
import { Form } from "./form.tsx";
import { get, request } from "./http.ts";
import { forgetKept } from "./kept.ts";
import { useLoaded } from "./loading.ts";
import { Screen } from "./screen.tsx";

export function SignInScreen() {
  const ways = useLoaded(() => get<{ company: boolean }>("sign-in"));
  const place = encodeURIComponent(location.hash.slice(1));
  return (
    <Door>
      {ways.value?.company && (
        <a class="button" href={`sign-in/company?place=${place}`}>
          {t("Sign in with your company's account")}
        </a>
      )}
      <p>{t("For a one-time link and its QR code, run this on your computer:")}</p>
      <pre class="panel command">remote-llm browser</pre>
    </Door>
  );
}

/** It asks first, since somebody may have sent their own link to read what is typed here. */
export function LinkScreen({ code }: { code: string }) {
  const follow = (confirmed: boolean) =>
    request<{ name: string }>("POST", "sign-in/link", { code, confirmed });
  const { value, failure } = useLoaded(() => follow(false));
  const signIn = async () => {
    await follow(true);
    forgetKept();
    location.reload();
  };
  return (
    <Door>
      {failure && <Problem failure={failure} />}
      {failure && <a href="./">{t("Chats and jobs")}</a>}
      {value && (
        <Form action={t("Sign in as {0}", value.name)} submit={signIn}>
          <p class="muted">{t("Go on only if you have just made this link yourself.")}</p>
        </Form>
      )}
    </Door>
  );
}

function Door({ children }: { children: ComponentChildren }) {
  return (
    <Screen title={t("Sign in to Remote LLM")}>
      <div class="welcome">
        <Logo />
        {children}
      </div>
    </Screen>
  );
}
