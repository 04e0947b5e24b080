// A process of its own. When its stdin closes, which it does however the test run ends,
// it stops everything that runs in the homes under one folder, and deletes the folder.
import { readdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { homeAt } from "../../infra/stack/home.ts";
import { stopHome } from "../../infra/stack/leftovers.ts";

const [folder = ""] = process.argv.slice(2);
await text(process.stdin);
const homes = readdirSync(join(folder, "homes")).map((name) => homeAt(join(folder, "homes", name)));
await Promise.all(homes.map(stopHome));
// A process that is just ending still writes its compile cache, and only this form lists a folder again.
await rm(folder, { recursive: true, force: true, maxRetries: 5 });
