import { formatMoment, type Zone } from "./time.ts";

const UTC_TIME = /\b(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)(\.\d+)? UTC\b/g;
const TABLE_FIELD = /spec\.tables\[(\d+)\]\.(name|as)\b/g;

/** What a Restore's fields are called here. */
const CONTROLS: [RegExp, string][] = [
  [/type "transaction" with spec\.tables/g, '"Bring back only the table"'],
  [/characters in spec\.tables/g, 'characters in "Under the name"'],
  [/set spec\.replace to take its place/g, "put it in place of the live one"],
  [/^spec\.tables/g, "The list of tables"],
  [/type "latest"/g, '"Latest"'],
  [/without spec\.pitr, or from a backup/g, "this backup as it is, or one"],
  [/(restore) without spec\.pitr/gi, "$1 a backup as it is"],
  [/backup without spec\.pitr/g, "backup as it is"],
  [/Check spec\.pitr\.gtid/g, "Pick another change"],
];

/** A message of the server's, with its times in the chosen zone and the page's controls in place of fields. */
export function reword(message: string, zone: Zone): string {
  const timed = message.replace(UTC_TIME, (text, day: string, clock: string, fraction = "") => {
    const at = Date.parse(`${day}T${clock}Z`);
    return Number.isNaN(at) ? text : formatMoment(at, zone).replace(/ \S+$/, `${fraction}$&`);
  });
  const named = timed.replace(
    TABLE_FIELD,
    (_, row: string, field: string) =>
      `"${field === "as" ? "Under the name" : "Table"}"${row === "0" ? "" : ` in row ${Number(row) + 1}`}`,
  );
  return CONTROLS.reduce((text, [field, control]) => text.replace(field, control), named);
}
