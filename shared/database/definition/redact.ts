export const REDACTED = "REDACTED";
/** A password this long is not also a part of some word. */
const DISTINCT_LENGTH = 12;
/** Any server's spec has these words, so they give no password away, and must stay. */
const COMMON_WORD = /^(mysql|mariadb|root|admin|password|secret|user|data|\w{1,3})$/i;
/** What stands before a password: an option, a line of YAML, SQL, a client's `-p`, and a URL's account. */
const BEFORE_PASSWORD = [
  /(?:password|passwd|pwd|secret|token|sst[_-]auth)["']?[ \t]*(?:=(?!=)|:(?=[ \t"]))[ \t]*/,
  /(?<=^|\s)--password[ \t]+(?!-)/,
  /(?:identified(?:\s+with\s+\S+)?\s+(?:by|as)(?:\s+password)?\s+|password\()(?=["'])/,
  /(?:^|\b(?:mysql|mariadb)[^\n|;&]*?\s)-p(?![\w-]+=)/,
  /:\/\/[^\s:/@]+:(?=[^\s/]+@)/,
];
const PASSWORD = new RegExp(
  `(${BEFORE_PASSWORD.map(({ source }) => source).join("|")})("[^"\\n]*"|'[^'\\n]*'|(?<=://\\S*)[^\\s/]+(?=@)|[^\\s"']+)`,
  "gi",
);
/** A placeholder, a switch as in `mysql-native-password=ON`, or a plugin's file. */
const NO_PASSWORD = /^(?:__refloat_|(?:on|off|true|false|yes|no|force(?:_plus_permanent)?|[01]|[\w;=.]+\.so|)$)/i;
/** What a shell or Kubernetes fills in. */
const SUBSTITUTION =
  /^(?:\$\{\w+(?:[}:-]|$)|\$\((?:\w+\)|<|[a-z]+(?:\s|$))|`(?:cat|head|printenv)\b|\$(?:[A-Z][A-Z_]*|\d)[;)&|\\]*$)/;
const PLACEHOLDER = /__refloat_password_of_([0-9a-f]+)__/g;

/** A variable or a Secret's key whose value is taken for a secret. */
export function isSecretName(name: string): boolean {
  return (
    /pass|pwd|secret|token|credential|(^|_)key$|dsn|data_source/i.test(name) &&
    !/_FILE$|ALLOW_EMPTY|RANDOM_ROOT|\.(cnf|conf|sh)$/i.test(name)
  );
}

/**
 * Takes the passwords out of every text in a value, such as a probe's command or an option file. Those of `known`
 * accounts leave a placeholder wherever they stand, unless they are also one of the database's `names`.
 */
export function redact<T>(value: T, known: Record<string, string> = {}, names: readonly string[] = []): T {
  const words = new Set(names.flatMap((name) => [name, ...name.split(/\W/)]));
  return mapTexts(value, (text) => {
    let result = text;
    for (const [user, password] of Object.entries(known).filter(([, password]) => password)) {
      const escaped = password.replace(/[^\w]/g, (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`);
      const isOrdinary = COMMON_WORD.test(password) || words.has(password);
      const asWord = password.length >= DISTINCT_LENGTH ? "" : String.raw`(?<=^|\W|(?:^|\s)-p)`;
      const before = isOrdinary ? String.raw`(?<=(?:^|\s)-p["']?|(?:password|PWD)["']?\s*=\s*["']?)` : asWord;
      result = result.replace(
        new RegExp(`${before}${escaped}(?!\\w)`, "g"),
        `__refloat_password_of_${Buffer.from(user).toString("hex")}__`,
      );
    }
    return result.replace(PASSWORD, (whole, before: string, value: string) => {
      const quote = /^["']/.exec(value)?.[0] ?? "";
      const inner = quote ? value.slice(1, -1) : value;
      // The search ignores case, and `-P` gives a port.
      return before.endsWith("-P") || NO_PASSWORD.test(inner) || isSubstituted(inner, text)
        ? whole
        : `${before}${quote}${REDACTED}${quote}`;
    });
  });
}

/** Puts each account's password where `redact` left its placeholder. */
export function withPasswords<T>(value: T, passwords: Record<string, string>): T {
  return mapTexts(value, (text) =>
    text.replace(PLACEHOLDER, (_, user) => passwords[Buffer.from(user, "hex").toString()] ?? REDACTED),
  );
}

/** `$ecret` may be a password, so a variable that is not in capitals counts only where the same text sets it. */
function isSubstituted(value: string, text: string): boolean {
  const variable = /^\$(\w+)[;)&|\\]*$/.exec(value)?.[1];
  return SUBSTITUTION.test(value) || (variable !== undefined && new RegExp(`(?<![$\\w])${variable}=`).test(text));
}

function mapTexts<T>(value: T, change: (text: string) => string): T {
  return JSON.parse(JSON.stringify(value), (_, one) => (typeof one === "string" ? change(one) : one));
}
