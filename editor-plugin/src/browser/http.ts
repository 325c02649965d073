/** Requests to the gateway. The browser adds the cookie, which no script can read. */

import { errorOf } from "../shared/rpc.ts";
import { t } from "../shared/words.ts";

/** Longer than a gateway waits for another. */
const PATIENCE_MILLISECONDS = 30_000;

/** Fires `ended` when the gateway no longer knows this browser. */
export const signIn = new EventTarget();

export function unreachable(): Error {
  return errorOf({ kind: "unavailable", message: t("The server cannot be reached.") });
}

/** `path` follows `/app/`. */
export async function request<Body>(method: string, path: string, body?: unknown): Promise<Body> {
  let response: Response;
  let text: string;
  try {
    response = await fetch(`/app/${path}`, {
      method,
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(PATIENCE_MILLISECONDS),
    });
    text = await response.text();
  } catch {
    throw unreachable();
  }
  // A proxy answers in HTML for a gateway that is away.
  const answer = response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : null;
  if (response.ok) return answer;
  if (response.status === 401) signIn.dispatchEvent(new Event("ended"));
  if (!answer) throw unreachable();
  throw errorOf({ kind: answer.kind, message: answer.detail, hint: answer.hint });
}

export function get<Body>(path: string): Promise<Body> {
  return request("GET", path);
}

/** Every page of a list. */
export async function getAll<Item>(path: string): Promise<Item[]> {
  const items: Item[] = [];
  for (let query: string | null = ""; query !== null; ) {
    const page: { items: Item[]; next: string | null } = await get(`${path}?limit=1000${query}`);
    items.push(...page.items);
    query = page.next && `&cursor=${encodeURIComponent(page.next)}`;
  }
  return items;
}
