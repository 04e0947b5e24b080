/* What the fixtures' containers run. Each stands in for an image's entrypoint, and treats a data folder as that does. */

/** The images have no user for the pods' ids. */
const NAME_USER = `
  echo "postgres:x:$(id -u):$(id -g)::/tmp:/bin/sh" > /tmp/passwd; echo "postgres:x:$(id -g):" > /tmp/group
  export LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=/tmp/passwd NSS_WRAPPER_GROUP=/tmp/group HOME=/tmp`;

/** The real images stop their servers with a fast shutdown too. */
const serve = (options = "", signal = "INT") => `
  rm -f "$PGDATA/postmaster.pid"
  postgres ${options} & server=$!
  trap 'kill -${signal} $server; wait $server; exit' TERM
  wait $server`;

const INITDB = `echo "$PASSWORD" > /tmp/password; initdb --username=postgres --pwfile=/tmp/password --no-sync --encoding=UTF8 --locale=C`;

/** Like Crunchy's init container, it refuses an image or data of another version, and puts the WAL in its place. */
export const CRUNCHY_STARTUP = `
  postgres --version | grep -q " $VERSION\\." || { echo "Expected PostgreSQL version $VERSION"; exit 1; }
  mkdir -p "$PGDATA" /tablespaces/fast/data; chmod 700 "$PGDATA" /tablespaces/fast/data
  install -D -m 600 -t /tmp/replication /pgconf/tls/replication/*
  [ -f "$PGDATA/PG_VERSION" ] || exit 0
  [ "$(cat "$PGDATA/PG_VERSION")" = "$VERSION" ] || { echo "Expected PostgreSQL data version $VERSION"; exit 1; }
  [ "$(realpath "$PGDATA/pg_wal")" = "$WAL" ] || { echo "Expected the WAL in $WAL"; exit 1; }`;

/** Like Patroni, it makes or copies a database into an empty folder, and writes the configuration at each start. */
export const PATRONI = `${NAME_USER}
  mkdir -p /tmp/postgres
  primary="host=$PRIMARY user=_crunchyrepl sslmode=verify-ca sslrootcert=/tmp/replication/ca.crt"
  primary="$primary sslcert=/tmp/replication/tls.crt sslkey=/tmp/replication/tls.key connect_timeout=2"
  if [ ! -f "$PGDATA/PG_VERSION" ] && [ "$ROLE" = primary ]; then
    ${INITDB} --data-checksums --waldir="$WAL"
    echo "CREATE ROLE _crunchyrepl LOGIN REPLICATION" | postgres --single postgres
    echo '{"loop_wait": 10}' > "$PGDATA/patroni.dynamic.json"
  fi
  trap exit TERM
  until [ -f "$PGDATA/PG_VERSION" ]; do pg_basebackup -d "$primary" -D "$PGDATA" --waldir="$WAL" -c fast -N || sleep 1; done
  cd "$PGDATA"
  [ -f postgresql.base.conf ] || mv postgresql.conf postgresql.base.conf
  cat > postgresql.conf <<END
include 'postgresql.base.conf'
listen_addresses = '*'
unix_socket_directories = '/tmp/postgres'
wal_level = logical
wal_keep_size = 64MB
ssl = on
ssl_cert_file = '/pgconf/tls/tls.crt'
ssl_key_file = '/pgconf/tls/tls.key'
ssl_ca_file = '/pgconf/tls/ca.crt'
hba_file = '$PGDATA/pg_hba.conf'
ident_file = '$PGDATA/pg_ident.conf'
END
  cat > pg_hba.conf <<END
local all postgres peer
hostssl replication _crunchyrepl all cert
hostssl postgres _crunchyrepl all cert
host all _crunchyrepl all reject
hostssl all all all md5
END
  if [ "$ROLE" = replica ]; then touch standby.signal; echo "primary_conninfo = '$primary'" >> postgresql.conf; fi
  ${serve()}`;

/**
 * Like the official image, it starts as root, gives the data folder to its user, and makes a database where it finds
 * none. A replica is copied once only, with a slot: it never copies again by itself.
 */
export const OFFICIAL = `
  if [ "$(id -u)" = 0 ]; then
    mkdir -p "$PGDATA"; chown 999:999 "$PGDATA"; chmod 700 "$PGDATA"
    exec setpriv --reuid=999 --regid=999 --clear-groups bash -ec "$SCRIPT"
  fi
  ${NAME_USER}
  if [ ! -s "$PGDATA/PG_VERSION" ] && [[ $HOSTNAME = *-0 ]]; then
    ${INITDB}
    echo "CREATE ROLE copier LOGIN REPLICATION PASSWORD 'copier-password'" | postgres --single postgres
    printf 'host all all all md5\\nhost replication copier all md5\\n' >> "$PGDATA/pg_hba.conf"
    printf "listen_addresses = '*'\\nunix_socket_directories = '/tmp'\\n" >> "$PGDATA/postgresql.conf"
  elif [ ! -s "$PGDATA/PG_VERSION" ]; then
    postgres --version | grep -q " 14\\."
    until pg_isready -q -h "$PRIMARY"; do sleep 1; done
    pg_basebackup -d "host=$PRIMARY user=copier password=copier-password" -D "$PGDATA" -c fast -N -R -C -S second
  fi
  ${serve()}`;

/**
 * Like Bitnami's image, it keeps its configuration outside the data folder, and deletes what it finds inside.
 * Its server is killed, as one is that outlasts its pod's grace period.
 */
export const BITNAMI = `${NAME_USER}
  export PGDATA=$POSTGRESQL_DATA_DIR
  trap exit TERM
  if [ -z "$(ls -A "$PGDATA" 2>/dev/null)" ]; then
    if [ -z "$PRIMARY" ]; then ${INITDB}; else
      until PGPASSWORD=$PASSWORD pg_basebackup -d "host=$PRIMARY user=postgres connect_timeout=2" -D "$PGDATA" -c fast -N; do sleep 1; done
    fi
  fi
  rm -f "$PGDATA"/{postgresql.conf,pg_hba.conf,standby.signal}
  printf 'host all all all md5\\nhost replication all all md5\\n' > /tmp/pg_hba.conf
  printf "listen_addresses = '*'\\nport = 5433\\nunix_socket_directories = '/tmp'\\nwal_keep_size = 64MB\\n" > /tmp/postgresql.conf
  if [ -n "$PRIMARY" ]; then
    touch "$PGDATA/standby.signal"
    echo "primary_conninfo = 'host=$PRIMARY port=5433 user=postgres password=$PASSWORD'" >> /tmp/postgresql.conf
  fi
  ${serve("--config-file=/tmp/postgresql.conf --hba_file=/tmp/pg_hba.conf", "KILL")}`;

/** Kubernetes would read `$(NAME)` and `$$` in a command or a variable. */
export const verbatim = (script: string): string => script.replaceAll("$", "$$$$");
export const bash = (script: string): string[] => ["bash", "-ec", verbatim(script)];
