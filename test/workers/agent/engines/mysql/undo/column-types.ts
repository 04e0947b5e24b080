import type { Engine } from "./rig.ts";

/** A column's type, and literals that give it different values. `exact` reads one back with nothing lost. */
export interface ColumnType {
  type: string;
  values: string[];
  exact?: (column: string) => string;
}

const list = (type: string, values: string, exact?: ColumnType["exact"]) => ({
  type,
  values: values.split(" | "),
  exact,
});
const wide = (column: string) => `${column} + 0e0`;
const labels = (count: number) => Array.from({ length: count }, (_, at) => `'m${at}'`).join();

const COMMON: ColumnType[] = [
  list("TINYINT", "-128 | 127 | 0 | -1"),
  list("TINYINT UNSIGNED", "255 | 128 | 0 | 1"),
  list("SMALLINT", "-32768 | 32767 | 0 | 256"),
  list("MEDIUMINT", "-8388608 | 8388607 | -1 | 65536"),
  list("MEDIUMINT UNSIGNED", "16777215 | 8388608 | 0 | 7"),
  list("INT(8) ZEROFILL", "4294967295 | 5 | 0 | 2147483648"),
  list("BIGINT", "-9223372036854775808 | 9223372036854775807 | 9007199254740993 | 9007199254740992 | -1"),
  list("BIGINT UNSIGNED", "18446744073709551615 | 18446744073709551614 | 0 | 3"),
  list("FLOAT", "0.1 | 16777216 | 1.0000001 | 1 | -3.4028234e38 | 1e-38", wide),
  list("FLOAT(7,3)", "0.1 | 1234.567 | -0.001 | 0", wide),
  list("DOUBLE", "0.30000000000000004e0 | 0.3e0 | 1.7976931348623157e308 | -2.2250738585072014e-308 | 1e21 | 0", wide),
  list(
    "DECIMAL(65,30)",
    "-12345678901234567890123456789012345.123456789012345678901234567891 | 0 | 1e-30 | -0.5 | 1000000000",
  ),
  list("DECIMAL(10,0)", "9999999999 | -9999999999 | 0 | 1"),
  list("DECIMAL(4,4)", "0.9999 | -0.0001 | 0 | 0.5"),
  list("BIT(1)", "0 | 1"),
  list("BIT(13)", "8191 | 0 | 256 | 1"),
  list("BIT(64)", "~0 | 0 | 9223372036854775808 | 5"),
  list("YEAR", "0 | 1901 | 2155 | 2026"),
  list("DATE", "'0000-00-00' | '2026-02-30' | '9999-12-31' | '0001-01-01'"),
  list("TIME", "'-838:59:59' | '838:59:59' | '00:00:00' | '-00:00:01'"),
  list("TIME(1)", "'-00:00:00.1' | '-01:02:03.9' | '00:00:00.1' | '23:00:00'"),
  list("TIME(4)", "'-00:00:00.0001' | '-100:00:01.5' | '00:00:00' | '12:34:56.7891'"),
  list("TIME(6)", "'-00:00:00.000001' | '-838:59:58.999999' | '00:00:00.000001' | '01:00:00'"),
  list("DATETIME", "'0000-00-00' | '9999-12-31 23:59:59' | '2026-00-00 01:02:03' | '1000-01-01'"),
  list("DATETIME(3)", "'2026-03-29 02:30:00.001' | '2026-03-29 02:30:00.01' | '2026-03-29 02:30:00' | '0000-00-00'"),
  list(
    "TIMESTAMP(6)",
    "'0000-00-00' | '1970-01-02 00:00:00.000001' | '2038-01-18 03:14:07.999999' | '2026-10-25 02:30:00'",
  ),
  list("TIMESTAMP", "'0000-00-00' | '1970-01-02' | '2026-01-01 12:00:00' | '2026-01-01 12:00:01'"),
  list("CHAR(5) CHARSET latin1", "_latin1 X'81E9' | '' | 'a' | 'A' | ' a'"),
  list("CHAR(200) CHARSET utf8mb4", "REPEAT('😀', 200) | '' | 'é' | 'e' | 'NULL'"),
  list("CHAR(3) CHARSET utf16", "'😀' | '' | 'a b' | 'ab'"),
  list("BINARY(4)", "X'00000000' | X'01' | X'0001' | X'FFFFFF20' | X'20'"),
  list("VARCHAR(20) CHARSET utf8mb4", "'a' | 'a ' | 'A' | '''\\\\' | '' | 'x\\ny?'"),
  list("VARCHAR(300) CHARSET sjis", "'表' | 'ソ' | '' | REPEAT('z', 300)"),
  list("VARBINARY(9)", "X'00FF275C0A1A' | X'00' | '' | X'0000'"),
  list("TINYTEXT", "'' | 'tiny' | 'Tiny' | REPEAT('t', 60)"),
  list("TEXT CHARSET utf32", "'' | '😀' | 'text' | REPEAT('long ', 900)"),
  list("MEDIUMBLOB", "'' | REPEAT(X'00FF', 40000) | REPEAT(X'00FE', 40000) | X'00'"),
  list("LONGTEXT CHARSET utf8mb4", "'' | '表' | REPEAT('ab', 5000) | '; DROP TABLE t'"),
  list("ENUM('', 'it''s', 'a,b', '2')", "1 | 2 | 3 | 4"),
  list(`ENUM(${labels(300)})`, "'m0' | 'm255' | 'm256' | 'm299'"),
  list("SET('a', 'b', 'c')", "'' | 'a' | 'a,c' | 'a,b,c'"),
  list(`SET(${labels(64)})`, "'m63' | 'm0,m63' | '' | 'm31,m32'"),
  list(
    "GEOMETRY",
    "POINT(0.1, 2) | POINT(0.1, 3) | ST_GeomFromText('LINESTRING(0 0.30000000000000004, 50 8)', 4326) | ST_GeomFromText('POLYGON((0 0,1 0,1 1,0 0))')",
  ),
  list(
    "JSON",
    [
      `'null' | '[]' | '{"b": [1, -40000, 3000000000, true, null, 1.5e300, 1e-7, 0.25], "é\\\\u001f\\\\"": "\\\\n😀"}'`,
      "JSON_OBJECT('money', 1.10, 'at', TIMESTAMP '2026-01-02 03:04:05.6', 'day', DATE '2026-01-02', 'span', TIME '-01:02:03', 'most', 18446744073709551615)",
      "JSON_ARRAY(REPEAT('x', 70000), 70000, -9223372036854775807, JSON_OBJECT('k', 2.0e0))",
    ].join(" | "),
    (column) =>
      `CONCAT_WS(' ', ${column}, JSON_TYPE(JSON_EXTRACT(${column}, '$.money')), JSON_TYPE(JSON_EXTRACT(${column}, '$.at')))`,
  ),
];

const OWN: Record<Engine, ColumnType[]> = {
  mysql: [
    list("JSON", "JSON_ARRAY(X'00FF') | JSON_ARRAY(REPEAT(X'01', 57)) | JSON_ARRAY(REPEAT(X'01', 200)) | '\"text\"'"),
  ],
  mariadb: [
    list(
      "UUID",
      "'123e4567-e89b-12d3-a456-426614174000' | '00000000-0000-0000-0000-000000000000' | '018f4567-e89b-72d3-a456-426614170000' | '123e4567-e89b-42d3-a456-426614174001'",
    ),
    list("INET6", "'::' | '::1' | 'fe80::' | '::ffff:1.2.3.4'"),
    list("INET4", "'0.0.0.0' | '10.0.0.0' | '1.2.3.4' | '255.255.255.255'"),
    list("VARCHAR(500) COMPRESSED", "'' | 'short' | REPEAT('ab', 200) | REPEAT('ac', 200)"),
    list("BLOB COMPRESSED", "'' | X'00' | REPEAT('ab', 9000) | REPEAT('ac', 9000)"),
  ],
};

export function columnTypes(engine: Engine) {
  return [...COMMON, ...OWN[engine]];
}
