import { expect, test } from "vitest";
import { readEventChange, withEventChange } from "../../../../../shared/engines/mysql/binlog/scheduled-events.ts";
import type { ScheduledEvent } from "../../../../../shared/repository/inventory.ts";
import { showEvent } from "../../../../../shared/repository/inventory.ts";

const after = (...statements: string[]) =>
  statements
    .reduce((events: ScheduledEvent[], sql) => {
      const change = readEventChange({ sql, database: "shop" });
      return change ? withEventChange(events, change) : events;
    }, [])
    .map((event) => `${showEvent(event)} ${event.once ? "once" : "often"} ${event.enabled ? "on" : "off"}`);

const CREATE = "CREATE DEFINER=`event`@`%` EVENT e ON SCHEDULE EVERY 1 DAY DO ALTER TABLE t DISABLE KEYS";

test.each([
  [[CREATE], ["shop.e often on"]],
  [
    ["CREATE EVENT other.`a.b` ON SCHEDULE AT NOW() DISABLE ON SLAVE COMMENT 'ENABLE' DO DO 1"],
    ["other.`a.b` once off"],
  ],
  [[CREATE, "ALTER EVENT E DISABLE", "alter event e rename to other.f"], ["other.f often off"]],
  [[CREATE, "CREATE EVENT IF NOT EXISTS e ON SCHEDULE AT NOW() DO DO 1"], ["shop.e often on"]],
  [[CREATE, "ALTER EVENT e ON SCHEDULE AT NOW()"], ["shop.e once on"]],
  [[CREATE, "DROP EVENT IF EXISTS `shop`.`e`"], []],
  [[CREATE, "DROP DATABASE other"], ["shop.e often on"]],
  [[CREATE, "DROP SCHEMA shop"], []],
  [["CREATE TABLE event (event INT)", "CREATE TEMPORARY TABLE event (n INT)", "ALTER TABLE t ADD event INT"], []],
])("the events after %j are %j", (statements, events) => expect(after(...statements)).toEqual(events));
