// The library fails to load unless the polyfill has run. With a plain re-export, the bundler would load it first.
import "./reflect-polyfill.ts";
import * as library from "@peculiar/x509";

export const x509: typeof library = library;
