import { OPTION_MODIFIERS, optionLines } from "../../../../shared/engines/mysql/option-file.ts";
import { readIfPresent } from "../../../../shared/storage/files.ts";
import type { MemberInput } from "../../protocol/member-report.ts";
import type { Flavour } from "../flavours.ts";

/** Image settings to drop. Percona's operator replaces the first two. Without the third, the server also uses IPv6. */
const REPLACED = ["default_authentication_plugin", "wsrep_cluster_address", "bind_address"];

/** The image's value lets a power cut lose acknowledged commits, so only the user's own settings may choose that. */
const DURABILITY = "innodb_flush_log_at_trx_commit";

/** The first setting is for servers before 8.0.27, and 8.4 no longer has it. */
const NATIVE_PASSWORDS = [
  "loose_default_authentication_plugin=mysql_native_password",
  "loose_authentication_policy=mysql_native_password,,",
];

/** The image's settings, the tuning and the user's own. The last value wins, as under Percona's operator. */
export async function readConfiguration(
  input: Pick<MemberInput, "tuningFile" | "configurationFile" | "nativePasswords">,
  { imageFile, vendor }: Flavour,
): Promise<string> {
  const read = async (file: string | undefined): Promise<string> => (file && (await readIfPresent(file))) || "";
  const tuning = await read(input.tuningFile);
  return [
    ...imageSettings(await read(imageFile)),
    ...(input.nativePasswords && vendor === "mysql" ? NATIVE_PASSWORDS : []),
    ...(tuning ? [tuning, "[mysqld]"] : []),
    await read(input.configurationFile),
  ].join("\n");
}

function imageSettings(text: string): string[] {
  const left = [...REPLACED, DURABILITY];
  const lines = text.split(/\r\n?|\n/);
  return [...optionLines(text)]
    .filter(({ forServer, option }) => forServer && option && !left.includes(option.name.replace(OPTION_MODIFIERS, "")))
    .map(({ number }) => lines[number - 1] ?? "");
}
