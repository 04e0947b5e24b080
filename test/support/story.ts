import { test } from "vitest";

const TIMEOUT_MS = 30 * 60_000;

/**
 * One test with named steps, for a scenario that is too costly to set up again for each thing that it shows.
 * The steps run in the order in which they are added, and a failure names its step.
 */
export function story(name: string) {
  const steps: [string, () => unknown][] = [];
  test(name, { timeout: TIMEOUT_MS }, async () => {
    for (const [title, run] of steps) {
      try {
        await run();
      } catch (error) {
        if (error instanceof Error) error.message = `In the step "${title}": ${error.message}`;
        throw error;
      }
    }
  });
  return (title: string, run: () => unknown) => void steps.push([title, run]);
}
