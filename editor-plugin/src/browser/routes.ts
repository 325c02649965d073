/** The page's screens, each named by the fragment of its address. */

export interface ChatPlace {
  session: string;
  chat: string;
}

export type Route =
  | { screen: "list" | "start" | "account" }
  | { screen: "link"; code: string }
  /** `new` is a chat that need not exist yet. */
  | ({ screen: "chat" | "new" } & ChatPlace)
  | ({ screen: "diff"; turn: string } & ChatPlace);

const ID = /^[\w-]{1,64}$/;

/** What names no screen leads to the list. Each part is an id, so it is safe in a path. */
export function routeOf(fragment: string): Route {
  const [screen, ...ids] = fragment.replace(/^#?\/?/, "").split("/");
  const [session = "", chat = "", turn = ""] = ids;
  const count = ids.every((id) => ID.test(id)) ? ids.length : -1;
  if ((screen === "start" || screen === "account") && count === 0) return { screen };
  if (screen === "link" && count === 1) return { screen, code: session };
  if ((screen === "chat" || screen === "new") && count === 2) return { screen, session, chat };
  if (screen === "diff" && count === 3) return { screen, session, chat, turn };
  return { screen: "list" };
}

export function addressOf(route: Route): string {
  const place = "session" in route ? [route.session, route.chat] : [];
  const parts = [route.screen, ...place, ...("turn" in route ? [route.turn] : [])];
  return route.screen === "list" ? "#/" : `#/${parts.join("/")}`;
}

export function go(route: Route): void {
  location.hash = addressOf(route);
}

/** `crypto.randomUUID` is missing on a page without TLS. */
export function randomId(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(8));
  return [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}
