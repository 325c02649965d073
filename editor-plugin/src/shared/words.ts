/** English phrases are their own keys, so one without a translation does not compile. */

import russian from "./ru.json" with { type: "json" };

export type Phrase = keyof typeof russian.phrases;
export type Language = "en" | "ru";

let language: Language = "en";
let timeZone: string | undefined;

/** With a remote workspace, the extension runs in another time zone than the user's screen. */
export function setTimeZone(name: string): void {
  timeZone = name || undefined;
}

export function setLanguage(tag: string): void {
  language = tag.startsWith("ru") ? "ru" : "en";
}

export function currentLanguage(): Language {
  return language;
}

export function t(phrase: Phrase, ...values: (string | number)[]): string {
  const text = language === "ru" ? russian.phrases[phrase] : phrase;
  return text.replace(/\{(\d)\}/g, (_, place) => String(values[place]));
}

/** For the bridge's own English, which has a translation where we know its kind or value. */
export function told(kind: string, english: string): string {
  const known = new Map(language === "ru" ? Object.entries(russian.kinds) : []);
  return known.get(kind) ?? english;
}

export function compact(count: number): string {
  return count.toLocaleString(language, { notation: "compact", maximumFractionDigits: 1 });
}

/** To the cent. */
export function dollars(amount: number): string {
  if (amount > 0 && amount < 0.005) return `<${dollars(0.01)}`;
  return amount.toLocaleString(language, { style: "currency", currency: "USD" });
}

/** The time for today, and the date for another day. */
export function briefMoment(time: string): string {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(
    language,
    isToday ? { timeStyle: "short" } : { month: "short", day: "numeric" },
  );
}

/** Such as "5 minutes ago". A time that is ahead of this clock is "just now". */
export function ago(time: string, now = Date.now()): string {
  const minutes = Math.floor(Math.max(0, now - Date.parse(time)) / 60_000);
  const words = new Intl.RelativeTimeFormat(language);
  if (minutes < 1) return t("just now");
  if (minutes < 60) return words.format(-minutes, "minute");
  if (minutes < 48 * 60) return words.format(-Math.floor(minutes / 60), "hour");
  return words.format(-Math.floor(minutes / (24 * 60)), "day");
}

export function moment(time: string): string {
  return new Date(time).toLocaleString(language, {
    dateStyle: "medium",
    timeStyle: "short",
    timeZone,
  });
}
