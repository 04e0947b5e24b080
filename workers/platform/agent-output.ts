import type { AgentLine, Progress } from "../agent/protocol/protocol.ts";

export type AgentEnd = Exclude<AgentLine, { type: "progress" }>;

export interface AgentOutput {
  /** The latest progress report. */
  progress?: Progress;
  end?: AgentEnd;
  /** Every line that is not the agent's own, such as a stack trace. */
  other: string;
}

/** Reads an agent's log, or the end of one. A line that was cut short counts as other output. */
export function readAgentOutput(text: string): AgentOutput {
  const found: Omit<AgentOutput, "other"> = {};
  const other: string[] = [];
  for (const line of text.split("\n")) {
    const parsed = parseLine(line);
    if (parsed?.type === "progress") {
      const { type: _, ...progress } = parsed;
      found.progress = progress;
    } else if (parsed) found.end = parsed;
    else if (line.trim()) other.push(line);
  }
  return { ...found, other: other.join("\n") };
}

/** An agent's log for people: its own lines as their messages, and no line twice in a row. */
export function readableLines(text: string): string[] {
  const lines = text.split("\n").flatMap((line) => {
    const parsed = parseLine(line);
    if (!parsed) return line.trim() ? line : [];
    if (parsed.type === "result") return "The task succeeded.";
    return parsed.type === "failure" ? `${parsed.reason}: ${parsed.message}` : parsed.message;
  });
  return lines.filter((line, index) => line !== lines[index - 1]);
}

function parseLine(line: string): AgentLine | undefined {
  if (!line.startsWith("{")) return undefined;
  let value: Record<string, unknown>;
  try {
    value = JSON.parse(line);
  } catch {
    return undefined;
  }
  const hasMessage = typeof value.message === "string";
  const valid =
    (value.type === "progress" && hasMessage) ||
    (value.type === "result" && "result" in value) ||
    (value.type === "failure" && hasMessage && typeof value.reason === "string" && typeof value.lasting === "boolean");
  return valid ? (value as AgentLine) : undefined;
}
