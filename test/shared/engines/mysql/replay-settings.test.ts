import { expect, test } from "vitest";
import type { Database } from "../../../../shared/database/database.ts";
import {
  changedSettings,
  configuredReplaySettings,
  replayOptions,
} from "../../../../shared/engines/mysql/replay-settings.ts";

const cluster = (configuration: string) => ({ members: { configuration: configuration } }) as Database;

test("takes the settings that affect a replay from a configuration as people write it", () => {
  const typed = `\uFEFF# tuning\r\n[MySQLd]\r\n  Loose-InnoDB-FT-min-token-size = "2"  # short words\r\nskip-innodb-file-per-table\r\npartial_revokes
    ft_stopword_file=''\nmaximum-max_heap_table_size=1G\n!include /etc/other.cnf\nmax_connections=9\n[client]\nngram_token_size=9\n[mariadb]\nft_min_word_len=1`;
  expect(configuredReplaySettings(cluster("ft_min_word_len=5\nft_max_word_len=20"), undefined, cluster(typed))).toEqual(
    {
      innodb_ft_min_token_size: "2",
      innodb_file_per_table: "OFF",
      partial_revokes: "ON",
      ft_stopword_file: "",
      ft_min_word_len: "1",
      ft_max_word_len: "20",
    },
  );
});

test("gives a server no other name, and no file, from a manifest", () => {
  const settings = {
    plugin_load: "x.so",
    ft_stopword_file: "/etc/shadow",
    innodb_ft_user_stopword_table: "",
    old_mode: "",
    ft_min_word_len: "2",
  };
  expect(replayOptions(settings).slice(0, -2)).toEqual(["--loose-ft_min_word_len=2", "--loose-old_mode="]);
});

test("names the settings that have changed since a backup, however their values are spelt", () => {
  const recorded = {
    thread_stack: "1048576",
    partial_revokes: "ON",
    default_storage_engine: "InnoDB",
    ft_min_word_len: "4",
  };
  const configured = {
    thread_stack: "1m",
    partial_revokes: "true",
    default_storage_engine: "innodb",
    ft_min_word_len: "2",
    old_mode: "",
  };
  expect(changedSettings(recorded, configured)).toEqual(["ft_min_word_len=2 (was 4)"]);
});
