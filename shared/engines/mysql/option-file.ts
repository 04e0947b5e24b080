/** One line of a my.cnf that is no comment. */
export interface OptionLine {
  number: number;
  section: string;
  /** The section is one that the server reads. */
  forServer: boolean;
  isHeader: boolean;
  /** Missing where the line is not `name` or `name = value`. The name has underscores and is in lower case. */
  option?: { name: string; value?: string };
}

/** What may stand before an option's name. */
export const OPTION_MODIFIERS = /^((loose|skip|disable|enable|maximum)_)+/;

const OPTION = /^([\w-]+)\s*(?:=\s*(?:"([^"]*)"|'([^']*)'|([^#]*?))\s*)?(?:#.*)?$/;
const SERVER_SECTION = /^(mysqld|server|mariadbd?)$/;

export function* optionLines(configuration: string): Generator<OptionLine> {
  let section = "mysqld";
  for (const [index, text] of configuration.split(/\r\n?|\n/).entries()) {
    const line = text.trim();
    if (!line || /^[#;]/.test(line)) continue;
    const header = /^\[([^\]]*)\]/.exec(line)?.[1];
    section = header?.trim().toLowerCase() ?? section;
    const [, name, ...values] = (!line.includes("\0") && OPTION.exec(line)) || [];
    const value = values.find((one) => one !== undefined);
    const option = name ? { name: name.toLowerCase().replaceAll("-", "_"), value } : undefined;
    yield {
      number: index + 1,
      section,
      forServer: SERVER_SECTION.test(section),
      isHeader: header !== undefined,
      option,
    };
  }
}
