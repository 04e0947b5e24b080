/** Begins the name of the working database in which a restore of tables builds them. */
export const HOLDING_PREFIX = "refloat_restore_";
