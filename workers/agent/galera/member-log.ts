import { appendFileSync } from "node:fs";
import { type MemberReport, reportLine } from "../protocol/member-report.ts";

/** Workers read only the end of the log, so the report is repeated within this many lines. */
const LINES_BETWEEN_REPORTS = 50;
const KEPT_LINES = 200;
const SHORTEST_REDACTED = 6;

/** The file is opened for each line, since it may be rotated. */
export function printer(file: string | undefined): (line: string) => void {
  return (line) => {
    process.stdout.write(`${line}\n`);
    try {
      if (file) appendFileSync(file, `${line}\n`);
    } catch {
      // A full volume must not end the member, and the container's log has the line.
    }
  };
}

/** The container's log: the server's lines, without passwords, and the member's reports. */
export class MemberLog {
  readonly #print: (line: string) => void;
  readonly #secrets = new Set<string>();
  #report = "";
  #linesSinceReport = 0;
  #recent: string[] = [];

  constructor(print: (line: string) => void, secrets: string[]) {
    this.#print = print;
    this.hide(secrets);
  }

  hide(secrets: string[]): void {
    for (const secret of secrets) if (secret.length >= SHORTEST_REDACTED) this.#secrets.add(secret);
  }

  redact(text: string): string {
    return [...this.#secrets].reduce((line, secret) => line.replaceAll(secret, "[secret]"), text);
  }

  report(report: MemberReport): void {
    const line = reportLine(report);
    if (line === this.#report) return;
    this.#report = line;
    this.#printReport();
  }

  serverLine(text: string): void {
    const redacted = this.redact(text);
    // A logged query may hold any text, and must not pass for a report.
    const line = redacted.startsWith("{") ? ` ${redacted}` : redacted;
    this.#recent = [...this.#recent.slice(1 - KEPT_LINES), line];
    this.#print(line);
    if (++this.#linesSinceReport >= LINES_BETWEEN_REPORTS) this.#printReport();
  }

  /** The first errors tell the cause; later ones only follow from it. */
  cause(): string {
    const lines = this.#recent.map((line) => line.trim()).filter(Boolean);
    const errors = lines.filter((line) => /\bERROR\b/.test(line));
    return (errors.length > 0 ? errors.slice(0, 4) : lines.slice(-4)).join(" | ");
  }

  #printReport(): void {
    this.#linesSinceReport = 0;
    this.#print(this.#report);
  }
}
