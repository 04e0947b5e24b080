import { inert } from "./text.ts";

const BAR_WIDTH = 20;
const REPEAT_MS = 10_000;
const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const AMOUNT = String.raw`([\d.]+)(?: ([KMGT]?i?B))?`;
const SHARE = new RegExp(`${AMOUNT} of (?:about )?${AMOUNT}`);

type Screen = Pick<NodeJS.WriteStream, "write" | "isTTY" | "columns">;

/** A bar that is redrawn on a terminal. Elsewhere a line for each new message, with repeats thinned out. */
export class Progress {
  private readonly screen: Screen;
  private readonly redraws: boolean;
  private last = { message: "", shape: "", at: 0 };

  constructor(screen: Screen = process.stderr) {
    this.screen = screen;
    this.redraws = screen.isTTY && process.env.TERM !== "dumb";
  }

  update(text: string, fraction = shareIn(text)): void {
    const message = inert(text);
    if (this.redraws) {
      const filled = Math.round(Math.min(1, Math.max(0, fraction)) * BAR_WIDTH);
      const line = `[${"#".repeat(filled).padEnd(BAR_WIDTH, "-")}] ${message}`;
      this.screen.write(`\r${line.slice(0, (this.screen.columns || 80) - 1)}\x1b[K`);
      return;
    }
    const shape = message.replace(new RegExp(AMOUNT, "g"), "");
    if (shape === this.last.shape && (message === this.last.message || Date.now() - this.last.at < REPEAT_MS)) return;
    this.last = { message, shape, at: Date.now() };
    this.screen.write(`${message}\n`);
  }

  /** A line that stays. */
  note(text: string): void {
    this.clear();
    this.screen.write(`${inert(text)}\n`);
  }

  clear(): void {
    if (this.redraws) this.screen.write("\r\x1b[K");
  }
}

export async function withProgress<T>(use: (progress: Progress) => Promise<T>): Promise<T> {
  const progress = new Progress();
  try {
    return await use(progress);
  } finally {
    progress.clear();
  }
}

/** The share that a message such as "1.5 MiB of 2.0 GiB" tells of, or else 0. */
export function shareIn(message: string): number {
  const [, done, doneUnit = "B", total, totalUnit = "B"] = SHARE.exec(message) ?? [];
  const share = (Number(done) / Number(total)) * 1024 ** (UNITS.indexOf(doneUnit) - UNITS.indexOf(totalUnit));
  return Math.min(1, share || 0);
}
