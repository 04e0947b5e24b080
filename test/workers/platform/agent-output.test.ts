import { expect, test } from "vitest";
import { readAgentOutput, readableLines } from "../../../workers/platform/agent-output.ts";

test("keeps the latest progress and the end apart from other and cut lines", () => {
  const lines = [
    'ess","message":"cut at the front"}',
    '{"type":"progress","message":"one","problem":"Gap"}',
    '{"type":"progress","message":"two"}',
    '{"type":"failure"}',
    '{"type":"result","result":null}',
    '{"type":"fail',
  ];
  expect(readAgentOutput(lines.join("\n"))).toEqual({
    progress: { message: "two" },
    end: { type: "result", result: null },
    other: [lines[0], lines[3], lines[5]].join("\n"),
  });
});

test("shows people the messages and other output, but neither repeats nor a result's data", () => {
  const progress = '{"type":"progress","message":"Copying."}';
  const lines = [progress, progress, "", "mysqld: out of memory", '{"type":"result","result":{"rows":"private"}}'];
  expect(readableLines(lines.join("\n"))).toEqual(["Copying.", "mysqld: out of memory", "The task succeeded."]);
});
