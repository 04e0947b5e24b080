import { MYSQL } from "./mysql.ts";
import { POSTGRES } from "./postgres.ts";

export const ENGINES = { mysql: MYSQL, postgres: POSTGRES };
