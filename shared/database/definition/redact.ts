export const REDACTED = "REDACTED";
/** A password this long is not also an ordinary word. */
const DISTINCT_LENGTH = 12;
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
/** A variable, a placeholder, a switch as in `mysql-native-password=ON`, or a plugin's file. */
const NO_PASSWORD = /^(?:[$`]|__refloat_|(?:on|off|true|false|yes|no|force\w*|[01]|[\w;=.]+\.so|)$)/i;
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
 * accounts leave a placeholder.
 */
export function redact<T>(value: T, known: Record<string, string> = {}): T {
  return mapTexts(value, (text) => {
    let result = text;
    for (const [user, password] of Object.entries(known).filter(([, password]) => password)) {
      const escaped = password.replace(/[^\w]/g, (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`);
      const before =
        password.length >= DISTINCT_LENGTH ? "" : String.raw`(?<=(?:^|\s)-p["']?|(?:password|PWD)["']?\s*=\s*["']?)`;
      result = result.replace(
        new RegExp(`${before}${escaped}(?!\\w)`, "g"),
        `__refloat_password_of_${Buffer.from(user).toString("hex")}__`,
      );
    }
    return result.replace(PASSWORD, (whole, before: string, value: string) => {
      const quote = /^["']/.exec(value)?.[0] ?? "";
      // The search ignores case, and `-P` gives a port.
      return before.endsWith("-P") || NO_PASSWORD.test(quote ? value.slice(1, -1) : value)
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

function mapTexts<T>(value: T, change: (text: string) => string): T {
  return JSON.parse(JSON.stringify(value), (_, one) => (typeof one === "string" ? change(one) : one));
}
