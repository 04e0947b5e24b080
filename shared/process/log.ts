import { destination, type Logger, pino, stdTimeFunctions } from "pino";
import type { Settings } from "../settings.ts";

/** Writes to standard error, one line an entry: JSON with LOG_STRUCTURED, and text without. */
export function createLog(settings: Pick<Settings, "logLevel" | "logStructured">, name: string): Logger {
  const stderr = destination({ fd: 2, sync: true });
  const options = {
    level: settings.logLevel,
    base: { name },
    timestamp: stdTimeFunctions.isoTime,
    formatters: { level: (level: string) => ({ level }) },
  };
  return pino(options, settings.logStructured ? stderr : { write: (entry) => stderr.write(asText(entry)) });
}

function asText(entry: string): string {
  const { time, level, name, msg = "", ...details } = JSON.parse(entry);
  const columns = [time, level.toUpperCase(), name, msg.replaceAll("\n", "\\n")];
  if (Object.keys(details).length > 0) columns.push(JSON.stringify(details));
  return `${columns.join("\t")}\n`;
}
