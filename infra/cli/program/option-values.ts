import { InvalidArgumentError } from "commander";
import { parseDuration } from "../../../shared/time/duration.ts";

export function duration(text: string): number {
  const milliseconds = parseDuration(text);
  if (milliseconds === undefined) throw new InvalidArgumentError("Write a duration such as 90s, 10m or 1h30m.");
  return milliseconds;
}

export function wholeNumber(text: string): number {
  if (!/^[1-9]\d{0,14}$/.test(text)) throw new InvalidArgumentError("Write a whole number from 1 up.");
  return Number(text);
}

export function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

/** An empty value would mean every namespace, or every table. */
export function notEmpty(text: string): string {
  if (!text.trim()) throw new InvalidArgumentError("It is empty.");
  return text;
}
