/**
 * No MySQL from 8.0.30 on, and no MariaDB from 10.5 on, starts on a data folder that has a file of this name, which
 * they take for a broken redo log. One that runs never looks at it.
 */
export const GUARD_FILE = "ib_logfile1";
