import { constants } from "node:os";
import { isatty } from "node:tty";
import { execa } from "execa";

/** @type {NodeJS.Signals[]} */
const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

/**
 * Runs a program in this one's place: on the same terminal, and with the stop signals passed on.
 * @param {string} program
 * @param {readonly string[]} args
 * @param {import("execa").Options & { interactive?: boolean }} [options] `interactive` is for a database client, which
 *   gets a terminal's Ctrl-C directly, cancels its query, and would quit on a second one.
 * @returns {Promise<number>} Its status, as a shell would give it.
 */
export async function runInForeground(program, args, { interactive, ...options } = {}) {
  const child = execa(program, args, { ...options, stdio: "inherit", reject: false, forceKillAfterDelay: false });
  const passOn = (/** @type {NodeJS.Signals} */ signal) => {
    if (!(signal === "SIGINT" && interactive && isatty(0))) child.kill(signal);
  };
  for (const signal of STOP_SIGNALS) process.on(signal, passOn);
  const result = await child;
  for (const signal of STOP_SIGNALS) process.off(signal, passOn);
  if (result.signal) return 128 + constants.signals[result.signal];
  if (result.exitCode === undefined) throw result;
  return result.exitCode;
}
