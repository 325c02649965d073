/** Reading from the gateway for a screen. */

import { useEffect, useState } from "preact/hooks";
import type { Failure } from "../shared/contract.ts";
import { failureOf } from "../shared/rpc.ts";

const POLL_MILLISECONDS = 3000;

export interface Loaded<Value> {
  /** The latest that was read. It stays through a failure. */
  value?: Value;
  failure?: Failure;
  reload(): void;
}

/** Reads once, and again after a failure that may pass. With `polls`, it goes on while the page is
 * in sight. */
export function useLoaded<Value>(load: () => Promise<Value>, polls = false): Loaded<Value> {
  const [loaded, setLoaded] = useState<Omit<Loaded<Value>, "reload">>({});
  const [round, setRound] = useState(0);
  const reload = () => setRound((round) => round + 1);
  useEffect(() => {
    let isCurrent = true;
    let timer: number | undefined;
    const reloadInSight = () => document.hidden || reload();
    const settle = (next: Omit<Loaded<Value>, "reload">) => {
      if (!isCurrent) return;
      setLoaded(({ value }) => ({ value, ...next }));
      if (!polls && next.failure?.kind !== "unavailable") return;
      timer = setTimeout(reloadInSight, POLL_MILLISECONDS);
      document.addEventListener("visibilitychange", reloadInSight);
    };
    load().then(
      (value) => settle({ value }),
      (error) => settle({ failure: failureOf(error) }),
    );
    return () => {
      isCurrent = false;
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", reloadInSight);
    };
  }, [round]);
  return { ...loaded, reload };
}
