import { formatTime } from "../../../shared/format.ts";

/** Control codes, line separators, and the marks that turn the direction of text around. */
const UNSAFE = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** One line that a terminal shows as it is, whoever wrote it. */
export function inert(text: string): string {
  return text.replace(/\s*[\t\n]\s*/g, " ").replace(UNSAFE, escaped);
}

/** For JSON and YAML, whose own line breaks stay, and which read such an escape back. */
export function inertDocument(text: string): string {
  return text.replace(UNSAFE, (character) => (character === "\n" ? character : escaped(character)));
}

/** Columns as kubectl prints them. */
export function columns(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map((cell) => inert(cell) || "-"));
  const widths = (cells[0] ?? []).map((_, at) => cells.reduce((most, row) => Math.max(most, row[at]?.length ?? 0), 0));
  return cells.map((row) =>
    row
      .map((cell, at) => cell.padEnd(widths[at] ?? 0))
      .join("   ")
      .trimEnd(),
  );
}

/** Such as `45s`, `12m`, `5h` or `3d`. */
export function showSeconds(seconds: number): string {
  if (seconds < 120) return `${Math.round(seconds)}s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)}h` : `${Math.round(seconds / 86_400)}d`;
}

/** Such as `5m ago` or `in 2h`. */
export function fromNow(time: string | undefined, now = Date.now()): string {
  if (!time) return "";
  const seconds = (Date.parse(time) - now) / 1000;
  return seconds >= 1 ? `in ${showSeconds(seconds)}` : `${showSeconds(Math.max(0, -seconds))} ago`;
}

export function showTime(time: string | undefined): string {
  return time ? formatTime(new Date(time)) : "";
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
