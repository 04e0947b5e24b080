export const CLUSTER = "a PerconaXtraDBCluster, or a protected StatefulSet or PostgresCluster";
export const CLUSTER_OR_URL = `${CLUSTER}, or a URL such as s3://BUCKET/PREFIX or azure://CONTAINER`;
export const GTID = "3e11fa47-71ca-11e1-9e33-c80aa9429562:42";

export const BEFORE = "stop just before this transaction; PostgreSQL: its id, or an LSN";
export const POINT = "PostgreSQL: stop at this named restore point";
