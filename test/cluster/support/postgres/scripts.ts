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

const INITDB = `echo "$POSTGRES_PASSWORD" > /tmp/password; initdb --username=postgres --pwfile=/tmp/password --no-sync --encoding=UTF8 --locale=C`;

/** Like Crunchy's init container, it refuses an image or data of another version, and puts the WAL in its place. */
export const CRUNCHY_STARTUP = `
  postgres --version | grep -q " $VERSION\\." || { echo "Expected PostgreSQL version $VERSION"; exit 1; }
  mkdir -p "$PGDATA" /tablespaces/fast/data; chmod 700 "$PGDATA" /tablespaces/fast/data
  install -D -m 600 -t /tmp/replication /pgconf/tls/replication/*
  [ -f "$PGDATA/PG_VERSION" ] || exit 0
  [ "$(cat "$PGDATA/PG_VERSION")" = "$VERSION" ] || { echo "Expected PostgreSQL data version $VERSION"; exit 1; }
  [ "$(realpath "$PGDATA/pg_wal")" = "$WAL" ] || { echo "Expected the WAL in $WAL"; exit 1; }`;

/** Debian's Patroni, with the settings that Crunchy's operator gives it, but for short timers and no pgBackRest. */
export const PATRONI = `${NAME_USER}
mkdir -p /tmp/postgres
login="{username: _crunchyrepl, sslmode: verify-ca, sslrootcert: /tmp/replication/ca.crt, sslcert: /tmp/replication/tls.crt, sslkey: /tmp/replication/tls.key}"
cat > /tmp/patroni.yaml <<END
scope: $CLUSTER-ha
name: $HOSTNAME
kubernetes:
  namespace: $NAMESPACE
  pod_ip: $POD_IP
  use_endpoints: true
  ports: [{name: postgres, port: 5432}]
  role_label: postgres-operator.crunchydata.com/role
  scope_label: postgres-operator.crunchydata.com/patroni
  leader_label_value: master
  labels: {postgres-operator.crunchydata.com/cluster: $CLUSTER}
restapi: {listen: "0.0.0.0:8008", connect_address: "$POD_IP:8008"}
watchdog: {mode: "off"}
bootstrap:
  initdb: [allow-group-access, data-checksums, no-sync, encoding: UTF8, locale: C, waldir: $WAL]
  dcs:
    ttl: 30
    loop_wait: 2
    postgresql:
      use_slots: false
      use_pg_rewind: true
      parameters:
        unix_socket_directories: /tmp/postgres
        wal_level: logical
        ssl: "on"
        ssl_cert_file: /pgconf/tls/tls.crt
        ssl_key_file: /pgconf/tls/tls.key
        ssl_ca_file: /pgconf/tls/ca.crt
      pg_hba:
        - local all postgres peer
        - hostssl replication _crunchyrepl all cert
        - hostssl postgres _crunchyrepl all cert
        - host all _crunchyrepl all reject
        - hostssl all all all md5
postgresql:
  listen: "*:5432"
  connect_address: "$POD_IP:5432"
  data_dir: $PGDATA
  pgpass: /tmp/.pgpass
  use_unix_socket: true
  basebackup: [waldir: $WAL, checkpoint: fast]
  authentication: {superuser: {username: postgres, password: "$POSTGRES_PASSWORD"}, replication: $login, rewind: $login}
END
exec patroni /tmp/patroni.yaml`;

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
      until PGPASSWORD=$POSTGRES_PASSWORD pg_basebackup -d "host=$PRIMARY user=postgres connect_timeout=2" -D "$PGDATA" -c fast -N; do sleep 1; done
    fi
  fi
  rm -f "$PGDATA"/{postgresql.conf,pg_hba.conf,standby.signal}
  printf 'host all all all md5\\nhost replication all all md5\\n' > /tmp/pg_hba.conf
  printf "listen_addresses = '*'\\nport = 5433\\nunix_socket_directories = '/tmp'\\nwal_keep_size = 64MB\\n" > /tmp/postgresql.conf
  if [ -n "$PRIMARY" ]; then
    touch "$PGDATA/standby.signal"
    echo "primary_conninfo = 'host=$PRIMARY port=5433 user=postgres password=$POSTGRES_PASSWORD'" >> /tmp/postgresql.conf
  fi
  ${serve("--config-file=/tmp/postgresql.conf --hba_file=/tmp/pg_hba.conf", "KILL")}`;

/** Kubernetes would read `$(NAME)` and `$$` in a command or a variable. */
export const verbatim = (script: string): string => script.replaceAll("$", "$$$$");
export const bash = (script: string): string[] => ["bash", "-ec", verbatim(script)];
