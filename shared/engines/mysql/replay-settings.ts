import type { Database } from "../../database/database.ts";
import { OPTION_MODIFIERS, optionLines } from "./option-file.ts";

/** The settings that can change what a logged transaction does, and that the binlog does not carry along. */
export const REPLAY_SETTINGS = [
  // What a full-text index holds.
  "innodb_ft_min_token_size",
  "innodb_ft_max_token_size",
  "innodb_ft_enable_stopword",
  "innodb_ft_server_stopword_table",
  "innodb_ft_user_stopword_table",
  "ngram_token_size",
  "ft_min_word_len",
  "ft_max_word_len",
  "ft_stopword_file",
  // The defaults that a definition may rely on.
  "default_storage_engine",
  "default_tmp_storage_engine",
  "enforce_storage_engine",
  "innodb_default_row_format",
  "innodb_file_per_table",
  "innodb_compression_default",
  "myisam_data_pointer_size",
  "mysql56_temporal_format",
  "old_mode",
  "system_versioning_alter_history",
  "system_versioning_insert_history",
  // What an account statement does.
  "automatic_sp_privileges",
  "partial_revokes",
  // What an expression gives, in a generated column or in a statement that was logged as text.
  "block_encryption_mode",
  "cte_max_recursion_depth",
  "default_regex_flags",
  "default_week_format",
  "div_precision_increment",
  "group_concat_max_len",
  "max_heap_table_size",
  "max_recursive_iterations",
  "max_sort_length",
  "max_sp_recursion_depth",
  "regexp_stack_limit",
  "regexp_time_limit",
  "thread_stack",
  "windowing_use_high_precision",
];

/** The settings that may be empty. In any other, an empty value means that it is not set. */
const MAY_BE_EMPTY = ["old_mode", "ft_stopword_file"];

/** The replay settings in the databases' option files. A later database's value wins. */
export function configuredReplaySettings(...databases: (Database | undefined)[]): Record<string, string> {
  const settings: Record<string, string> = {};
  for (const database of databases) {
    for (const { forServer, option } of optionLines(database?.members.configuration ?? "")) {
      const name = option?.name.replace(OPTION_MODIFIERS, "") ?? "";
      if (!forServer || !option || !REPLAY_SETTINGS.includes(name)) continue;
      const modifiers = option.name.slice(0, -name.length);
      if (!modifiers.includes("maximum"))
        settings[name] = /skip|disable/.test(modifiers) ? "OFF" : (option.value ?? "ON");
    }
  }
  return settings;
}

/** Each configured setting that a backup recorded with another value, as `name=value (was value)`. */
export function changedSettings(recorded: Record<string, string>, configured: Record<string, string>): string[] {
  return Object.entries(configured).flatMap(([name, value]) => {
    const was = recorded[name];
    return was === undefined || canonical(was) === canonical(value) ? [] : `${name}=${value} (was ${was})`;
  });
}

function canonical(value: string): string {
  const text = value
    .toUpperCase()
    .replace(/^(ON|TRUE)$/, "1")
    .replace(/^(OFF|FALSE)$/, "0");
  return text.replace(/^(\d+)([KMG])$/, (_, number, unit) => `${number * 1024 ** ("KMG".indexOf(unit) + 1)}`);
}

/** The options of a server that replays. No other name, and no path, reaches its command line from a manifest. */
export function replayOptions(settings: Record<string, string>): string[] {
  const given = REPLAY_SETTINGS.filter((name) =>
    settings[name] === "" ? MAY_BE_EMPTY.includes(name) : settings[name] && name !== "ft_stopword_file",
  );
  return [
    ...given.map((name) => `--loose-${name}=${settings[name]}`),
    // These only refuse statements, and what is in the binlog was accepted, perhaps by a session that turned them off.
    "--innodb-strict-mode=OFF",
    "--loose-restrict-fk-on-non-standard-key=OFF",
  ];
}
