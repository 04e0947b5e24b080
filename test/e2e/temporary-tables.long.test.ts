import { expect, onTestFinished, test } from "vitest";
import { openNotes, range } from "../support/notes.ts";
import { startWorld } from "../support/world.ts";

test("latest is exact while a session goes on using a temporary table in statements", {
  timeout: 900_000,
}, async () => {
  const world = await startWorld();
  onTestFinished(() => world.stop());
  const db = await openNotes(world, "db");
  await db.create();
  await db.backUp("base");
  const connection = await world.mysql("db");
  await connection.query(
    "SET binlog_format = STATEMENT; USE shop; CREATE TEMPORARY TABLE next (n INT); INSERT INTO next VALUES (0)",
  );
  let acknowledged = 0;
  const writer = (async () => {
    for (; ; acknowledged++)
      await connection.query("UPDATE next SET n = n + 1; INSERT INTO notes SELECT n FROM next; DO SLEEP(0.1)");
  })().catch(() => {});

  await db.restore("--to latest");
  await writer;

  const notes = await db.read();
  expect(notes).toEqual(range(1, notes.length));
  expect(acknowledged).toBeGreaterThan(10);
  expect([acknowledged, acknowledged + 1]).toContain(notes.length);
});
