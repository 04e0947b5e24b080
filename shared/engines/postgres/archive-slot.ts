/** The replication slot, on every member, that keeps the WAL which is not archived yet. */
export const ARCHIVE_SLOT = "refloat_archive";
