/** One of nearly everything that a schema dump has, in SQL that PostgreSQL 14 and later take. An upgrade keeps it all. */
export const RICH_SCHEMA = `
  CREATE ROLE owners NOINHERIT; CREATE ROLE readers VALID UNTIL '2099-01-01'; GRANT readers TO owners WITH ADMIN OPTION;
  COMMENT ON ROLE readers IS 'may look'; ALTER ROLE readers SET search_path = "$user", 'a b', public;
  ALTER ROLE ALL SET search_path = rich, public; ALTER ROLE ALL SET work_mem = '9MB';
  CREATE SCHEMA rich AUTHORIZATION owners; GRANT USAGE ON SCHEMA rich TO readers; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
  ALTER DEFAULT PRIVILEGES FOR ROLE owners IN SCHEMA rich GRANT ALL ON TABLES TO readers;
  CREATE EXTENSION citext; CREATE EXTENSION postgres_fdw; CREATE EXTENSION btree_gist;
  SET search_path = rich, public;
  CREATE TYPE mood AS ENUM ('low', 'high'); ALTER TYPE mood ADD VALUE 'even' BEFORE 'high';
  CREATE TYPE pair AS (a int, b text); CREATE TYPE span AS RANGE (subtype = float8);
  CREATE DOMAIN positive AS int NOT NULL DEFAULT 1 CHECK (VALUE > 0);
  CREATE COLLATION plain (locale = 'C');
  CREATE TABLE people (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int, name citext NOT NULL UNIQUE DEFERRABLE,
    json json, tags text[][] COLLATE plain, age positive, twice int GENERATED ALWAYS AS (id * 2) STORED, during tsrange,
    EXCLUDE USING gist (id WITH =, during WITH &&)) WITH (fillfactor = 70, toast.autovacuum_enabled = off);
  ALTER TABLE people DROP gone, ADD late int DEFAULT 3, ALTER tags SET STATISTICS 50, ALTER tags SET STORAGE EXTERNAL,
    ALTER age SET (n_distinct = 9), ADD CHECK (late < 9) NOT VALID, ENABLE ROW LEVEL SECURITY, CLUSTER ON people_pkey,
    REPLICA IDENTITY USING INDEX people_pkey, OWNER TO owners;
  CREATE POLICY own ON people FOR SELECT TO readers USING (name = current_user::text);
  GRANT ALL ON people TO readers WITH GRANT OPTION; GRANT UPDATE (age) ON people TO PUBLIC; COMMENT ON COLUMN people.age IS 'years';
  CREATE TABLE visits (at date NOT NULL, person int REFERENCES people ON DELETE CASCADE, PRIMARY KEY (at, person)) PARTITION BY RANGE (at);
  CREATE TABLE old_visits PARTITION OF visits FOR VALUES FROM (MINVALUE) TO ('2020-01-01'); CREATE INDEX ON visits (person DESC);
  CREATE TABLE notes (at date, person int, FOREIGN KEY (at, person) REFERENCES visits);
  CREATE FUNCTION half(n int, j json DEFAULT '{}') RETURNS int IMMUTABLE COST 5 LANGUAGE sql RETURN n / 2;
  CREATE FUNCTION count_people() RETURNS bigint IMMUTABLE SECURITY DEFINER SET search_path = rich LANGUAGE sql AS 'SELECT count(*) FROM people';
  REVOKE EXECUTE ON FUNCTION count_people FROM PUBLIC;
  CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
  CREATE PROCEDURE rest(INOUT n int) LANGUAGE plpgsql AS 'BEGIN END';
  CREATE TRIGGER touched BEFORE UPDATE OF person ON visits FOR EACH ROW WHEN (NEW.person > 0) EXECUTE FUNCTION touch('x');
  CREATE INDEX halves ON people (half(late)) INCLUDE (age) WHERE late > 0;
  CREATE STATISTICS both_of ON age, late FROM people;
  CREATE VIEW adults WITH (security_barrier) AS SELECT id, extract(year FROM lower(during)) AS born FROM people WHERE age > 17 WITH CHECK OPTION;
  CREATE RULE kept AS ON DELETE TO adults DO INSTEAD NOTHING;
  CREATE MATERIALIZED VIEW head_count AS SELECT count_people(); CREATE MATERIALIZED VIEW not_yet AS SELECT 1 WITH NO DATA;
  CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int, initcond = 0);
  CREATE OPERATOR === (leftarg = int, rightarg = int, function = int4eq); CREATE CAST (mood AS int) WITH INOUT;
  CREATE SEQUENCE tickets AS smallint INCREMENT 5 CYCLE; GRANT USAGE ON SEQUENCE tickets TO readers;
  CREATE TEXT SEARCH DICTIONARY bare (template = simple, accept = false); CREATE TEXT SEARCH CONFIGURATION words (copy = simple);
  CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '/nowhere'); CREATE USER MAPPING FOR readers SERVER far OPTIONS (password 'hunter2');
  CREATE TABLE split (n int) PARTITION BY LIST (n); CREATE FOREIGN TABLE far_part PARTITION OF split DEFAULT SERVER far; DROP TABLE split;
  CREATE FOREIGN TABLE far_table (n int OPTIONS (column_name 'm')) SERVER far;
  CREATE PUBLICATION news FOR TABLE people WITH (publish = 'insert');
  CREATE FUNCTION noticed() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END'; CREATE EVENT TRIGGER on_drop ON sql_drop EXECUTE FUNCTION noticed()`;
