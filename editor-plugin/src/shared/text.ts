/** Text that an agent or a command wrote, made fit to show. */

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it is to find
const TERMINAL_ESCAPE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))/g;

/** Drops colours, and of a line that a progress bar drew over keeps the last drawing. */
export function plainOutput(output: string): string {
  const lines = output.replace(TERMINAL_ESCAPE, "").trimEnd().split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

/** Spells out the characters that could make a command or a diff look like another. */
export function visible(text: string): string {
  const spelled = (character: string) => `\\u{${character.codePointAt(0)?.toString(16)}}`;
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, spelled);
}

/** Notifications turn `[text](command:…)` into a link, and a file's name may look like that. */
export function withoutLinks(text: string): string {
  return text.replaceAll("](", "] (");
}

export function isWebAddress(address: string): boolean {
  return /^https?:\/\//i.test(address);
}

/** On one line, of at most `most` characters. */
export function shortened(text: string, most: number): string {
  const characters = [...text.trim().replace(/\s+/g, " ")];
  return (characters.length > most ? [...characters.slice(0, most - 1), "…"] : characters).join("");
}

export function hasMarkers(text = ""): boolean {
  return /^<{7} /m.test(text) && /^>{7} /m.test(text);
}

/** Lists and code lenses draw `$(name)` as an icon. */
export function withoutIcons(text: string): string {
  return text.replace(/\$\([a-z0-9-]+(?:~[a-z]+)?\)/gi, "\\$&");
}

/** The client words its notices to follow a terminal's `note:`. A name at the start keeps its case. */
export function asSentence(text: string): string {
  return text.replace(
    /^(?:the|this|an?|your|no) /,
    (word) => word.charAt(0).toUpperCase() + word.slice(1),
  );
}
