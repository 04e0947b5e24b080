import { closeSync, existsSync, fstatSync, openSync } from "node:fs";

const LOOK_MS = 50;

/**
 * Follows one file of the data through every rename, and calls back as soon as it gains a second name or loses its last.
 * It then follows whichever file next comes to lie at the path. Returns the way to stop.
 */
export function guardFile(path: string, on: { linked?(): Promise<void>; deleted(): Promise<void> }) {
  const checks: Promise<void>[] = [];
  let file: number | undefined;
  let wasLinked = false;
  const look = () => {
    if (file === undefined && existsSync(path)) {
      try {
        file = openSync(path, "r");
      } catch {
        // It was moved on just now.
      }
    }
    if (file === undefined) return;
    const { nlink } = fstatSync(file);
    if (nlink > 1 && !wasLinked && on.linked) checks.push(on.linked());
    wasLinked ||= nlink > 1;
    if (nlink > 0) return;
    closeSync(file);
    file = undefined;
    checks.push(on.deleted());
  };
  look();
  if (file === undefined) throw new Error(`There is no ${path} to guard.`);
  const timer = setInterval(look, LOOK_MS);
  return async () => {
    clearInterval(timer);
    look();
    if (file !== undefined) closeSync(file);
    await Promise.all(checks);
  };
}
