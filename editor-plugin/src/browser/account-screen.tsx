import { t } from "../shared/words.ts";
import { Button } from "../view/controls.tsx";
import type { Account } from "./bodies.ts";
import { attempt } from "./complaint.tsx";
import { get, request, signIn } from "./http.ts";
import { useLoaded } from "./loading.ts";
import { Notifications } from "./notifications.tsx";
import { Screen, Sheet } from "./screen.tsx";
import { Tokens } from "./tokens.tsx";
import { Usage } from "./usage.tsx";

export function AccountScreen() {
  const account = useLoaded(() => get<Account>("v1/account"));
  const links = (
    <Button look="secondary" onClick={() => attempt(signOut)}>
      {t("Sign out")}
    </Button>
  );
  return (
    <Screen title={account.value?.name ?? t("Account")} back={{ screen: "list" }} links={links}>
      <Sheet of={account}>
        {(value) => (
          <>
            <Usage account={value} />
            <Notifications />
            <Tokens account={value} reload={account.reload} />
          </>
        )}
      </Sheet>
    </Screen>
  );
}

async function signOut(): Promise<void> {
  await request("POST", "v1/sign-out");
  signIn.dispatchEvent(new Event("ended"));
}
