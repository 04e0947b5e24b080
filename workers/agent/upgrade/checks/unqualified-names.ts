/** Something outside pg_catalog, with no namesake there. */
export interface OwnName {
  kind: "relation" | "function" | "type" | "text search" | "operator";
  name: string;
  schema: string;
}

export interface BodyToken {
  /** The token in lower case, unless it is a name in quotes. */
  text: string;
  inString: boolean;
}

const STRING_OR_COMMENT = /('[^']*')|--.*|\/\*[\s\S]*?\*\//g;
const TOKEN = /"(?:[^"']|"")+"|[\p{L}_][\p{L}\p{N}_$]*|::|:=|[-+*/<>=~!@#%^&|?]+|\S/gu;
const BEFORE_RELATION = ["from", "join", "update", "into", "table", "only", "using", "::"];
const NAME_TYPE = /^reg(class|type|proc|procedure|config|dictionary)$/;
const TAKES_TEXT = /^(nextval|currval|setval|to_reg\w+|query_to_xml|spi_exec\w*|spi_prepare)$/;
const TAKES_RELATION = /^(nextval|currval|setval|to_regclass)$/;

/** The text of a function. Its strings are read as code too, since they may be executed, or cast to a name. */
export function tokensOf(body: string): BodyToken[] {
  let inString = false;
  return (body.replace(STRING_OR_COMMENT, "$1 ").match(TOKEN) ?? []).map((token) => {
    if (token === "'") inString = !inString;
    const isName = token.length > 1 && token.startsWith('"');
    return { text: isName ? token.slice(1, -1).replaceAll('""', '"') : token.toLowerCase(), inString };
  });
}

/** Whether the text looks up names that it gets only as it runs. */
export function buildsNames(tokens: BodyToken[]): boolean {
  const texts = tokens.map(({ text }) => text);
  return tokens.some(({ text, inString }, at) => {
    if (inString) return false;
    if (text === "::") return NAME_TYPE.test(texts[at + 1] ?? "") && texts[at - 1] !== "'";
    if (text !== "execute" && !(TAKES_TEXT.test(text) && texts[at + 1] === "(")) return false;
    const start = text === "execute" ? at + 1 : at + 2;
    if (texts[start] !== "'") return true;
    const end = tokens.findIndex((token, later) => later > start && !token.inString && token.text !== "'");
    return texts[end] === "||";
  });
}

/** Those of `own` that the text would look up on the search path. */
export function unqualifiedIn(tokens: BodyToken[], own: OwnName[]): OwnName[] {
  const byName = new Map<string, OwnName[]>();
  for (const one of own) byName.set(one.name, [...(byName.get(one.name) ?? []), one]);
  const texts = tokens.map(({ text }) => text);
  const subqueries = texts.filter(
    (_, at) => texts[at + 1] === "as" && /^(\(|materialized|not)$/.test(texts[at + 2] ?? ""),
  );
  let [inFrom, inDeclare] = [false, false];
  return tokens.flatMap(({ text, inString }, at) => {
    const near = (offset: number): string => texts[at + offset] ?? "";
    const [before, after] = [near(-1), near(1)];
    if (["from", "select", "where", "group", "order", ";"].includes(text)) inFrom = text === "from";
    if (text === "declare" || text === "begin") inDeclare = text === "declare";
    if (before === ".") return [];
    const isWholeString = before === "'" && after === "'";
    const isType =
      before === "::" ||
      (before === "as" && after === ")") ||
      (inDeclare && !inString && before !== "declare" && before !== ";" && /^(;|:=|=|default|not|\[)$/.test(after));
    return (byName.get(text) ?? []).filter(({ kind }) => {
      if (kind === "operator") return !inString && after !== "type" && after !== "rowtype";
      if (kind === "function") return after === "(";
      if (kind === "text search") return isWholeString && near(-2) === "(";
      if (kind === "type") return isType && after !== ".";
      if (isWholeString) return TAKES_RELATION.test(near(-3)) || near(3) === "regclass";
      if (after === "." ? near(3) === "%" : after === "%" || isType) return true;
      return (
        after !== "." && !subqueries.includes(text) && (BEFORE_RELATION.includes(before) || (inFrom && before === ","))
      );
    });
  });
}
