/** Why the user's last action failed, shown at the top of the screen. */

import { useLayoutEffect, useState } from "preact/hooks";
import type { Failure } from "../shared/contract.ts";
import { failureOf } from "../shared/rpc.ts";
import { t } from "../shared/words.ts";
import { Button, Problem } from "../view/controls.tsx";

let show: (failure: Failure | null) => void = () => {};

/** Gives `undefined` if the action failed. */
export async function attempt<Value>(action: () => Value): Promise<Awaited<Value> | undefined> {
  try {
    return await action();
  } catch (error) {
    show(failureOf(error));
    return undefined;
  }
}

export function dismissComplaint(): void {
  show(null);
}

export function Complaint() {
  const [failure, setFailure] = useState<Failure | null>(null);
  useLayoutEffect(() => {
    show = setFailure;
  }, []);
  if (!failure) return null;
  return (
    <div class="complaint">
      <Problem failure={failure} />
      <Button icon="close" title={t("Dismiss")} onClick={dismissComplaint} />
    </div>
  );
}
