/** What a tab keeps over a reload: drafts, and messages that the gateway has not taken. */

const VERSION = "1:";

export function readKept<Value>(name: string): Value | null {
  try {
    return JSON.parse(sessionStorage.getItem(VERSION + name) ?? "null");
  } catch {
    return null;
  }
}

/** Says whether the browser took it. */
export function keep(name: string, value: unknown): boolean {
  try {
    sessionStorage.removeItem(VERSION + name);
    sessionStorage.setItem(VERSION + name, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

export function forgetKept(): void {
  sessionStorage.clear();
}
