/** A form that acts once at a time, and says why it failed. */

import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import type { Failure } from "../shared/contract.ts";
import { failureOf } from "../shared/rpc.ts";
import { Problem } from "../view/controls.tsx";

interface Props {
  /** The label of its button. */
  action: string;
  /** `field` gives what was typed, without spaces at its ends. The form is cleared if this works. */
  submit(field: (name: string) => string): Promise<unknown>;
  children?: ComponentChildren;
}

export function Form({ action, submit, children }: Props) {
  const isActing = useRef(false);
  const [failure, setFailure] = useState<Failure>();
  const onSubmit = async (event: SubmitEvent & { currentTarget: HTMLFormElement }) => {
    event.preventDefault();
    if (isActing.current) return;
    const form = event.currentTarget;
    const entries = new FormData(form);
    isActing.current = true;
    setFailure(undefined);
    try {
      await submit((name) => String(entries.get(name) ?? "").trim());
      form.reset();
    } catch (error) {
      setFailure(failureOf(error));
    }
    isActing.current = false;
  };
  return (
    <form class="fields" onSubmit={onSubmit}>
      {children}
      {failure && <Problem failure={failure} />}
      <button type="submit" class="primary">
        {action}
      </button>
    </form>
  );
}
