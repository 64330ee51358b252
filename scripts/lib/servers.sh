# Throwaway servers on loopback. Each start_* function exports the address that the tests read.

server_pids=()
used_ports=" "

# Sets $port to one that nothing listens on, below the range that the kernel gives to clients.
pick_port() {
  while :; do
    port=$((15000 + RANDOM % 15000))
    [[ $used_ports == *" $port "* ]] && continue
    (exec 3<>"/dev/tcp/127.0.0.1/$port") 2>/dev/null || break
  done
  used_ports+="$port "
}

# The SQL servers are set to flush at commit, or the router would refuse them. Their data is thrown away, so this makes each flush
# return at once. It still outlives a kill of its server. GORMFLAKE_TEST_FLUSH=1 lets them wait for the disk, for a benchmark.
exec_unflushed() {
  if [ -z "${GORMFLAKE_TEST_FLUSH:-}" ] && have eatmydata; then exec eatmydata "$@"; fi
  exec "$@"
}

# launch NAME COMMAND...: runs a server in the background until stop_servers.
launch() {
  last_launch=("$@")
  local name=$1
  shift
  exec_unflushed "$@" >>"$work/$name.log" 2>&1 &
  server_pids+=($!)
}

# await NAME COMMAND...: waits until the command succeeds.
await() {
  last_await=("$@")
  local name=$1 deadline=$((SECONDS + 90))
  shift
  until "$@" >/dev/null 2>&1; do
    if ((SECONDS > deadline)) || ! kill -0 "${server_pids[-1]}" 2>/dev/null; then
      tail -n 20 "$work/$name.log" >&2
      die "$name did not start"
    fi
    sleep 0.2
  done
}

# prepare NAME COMMAND...: runs a set-up command, and shows its output only if it fails.
prepare() {
  local name=$1
  shift
  (exec_unflushed "$@") >>"$work/$name.log" 2>&1 || { tail -n 20 "$work/$name.log" >&2; die "could not set up $name"; }
}

# The start_mysql, start_mariadb and start_postgres functions pass their arguments on to the server.
# Each has its own folder for temporary tables, because a server that starts deletes those that it finds there.
mysql_flags() {
  mkdir "$work/$1.tmp"
  flags=(--no-defaults --user="$(id -un)" --datadir="$work/$1" --tmpdir="$work/$1.tmp"
    --socket="$work/$1.sock" --pid-file="$work/$1.pid"
    --bind-address=127.0.0.1 --port="$port" --max-connections=1500
    --innodb-doublewrite=0 --performance-schema=OFF --character-set-server=utf8mb4 "${@:2}")
}

# MySQL's log threads spin, which costs a quarter of the tests' time on two cores.
start_mysql() {
  pick_port
  mysql_flags mysql --innodb-log-writer-threads=OFF "$@"
  prepare mysql "$mysql_home/bin/mysqld" "${flags[@]}" --initialize-insecure
  launch mysql "$mysql_home/bin/mysqld" "${flags[@]}" --mysqlx=0
  await mysql "$mysql_home/bin/mysql" --no-defaults -h127.0.0.1 -P"$port" -uroot -e 'SELECT 1'
  export GORMFLAKE_TEST_MYSQL="root@tcp(127.0.0.1:$port)/"
}

# MariaDB would write its log past the page cache.
start_mariadb() {
  pick_port
  mysql_flags mariadb --loose-innodb-log-file-buffering=ON "$@"
  prepare mariadb mariadb-install-db --no-defaults --datadir="$work/mariadb" --tmpdir="$work/mariadb.tmp" \
    --auth-root-authentication-method=normal --skip-test-db
  launch mariadb mariadbd "${flags[@]}"
  await mariadb mariadb --no-defaults -h127.0.0.1 -P"$port" -uroot -e 'SELECT 1'
  export GORMFLAKE_TEST_MARIADB="root@tcp(127.0.0.1:$port)/"
}

# unprivileged FOLDER: gives the folder to an account other than root, for a server that refuses root,
# and sets $run to the words that start a command as that account.
unprivileged() {
  run=()
  [ "$(id -u)" = 0 ] || return 0
  chmod 711 "$work"
  chown -R nobody "$1"
  run=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
}

# With GORMFLAKE_TEST_STANDBY_OF, which is the address of another, it is a standby.
start_postgres() {
  local bin
  bin=$(postgres_bin)
  pick_port
  mkdir "$work/postgres"
  unprivileged "$work/postgres"
  if [ -n "${GORMFLAKE_TEST_STANDBY_OF:-}" ]; then
    chmod 700 "$work/postgres"
    prepare postgres "${run[@]}" "$bin/pg_basebackup" -D "$work/postgres" -d "$GORMFLAKE_TEST_STANDBY_OF" -R -c fast --no-sync
  else
    prepare postgres "${run[@]}" "$bin/initdb" -D "$work/postgres" -U postgres -A trust -E UTF8 --no-locale --no-sync
  fi
  launch postgres "${run[@]}" "$bin/postgres" -D "$work/postgres" -h 127.0.0.1 -p "$port" -k '' -N 300 -c max_prepared_transactions=300 "$@"
  await postgres "$bin/pg_isready" -h 127.0.0.1 -p "$port"
  export GORMFLAKE_TEST_POSTGRES="postgres://postgres@127.0.0.1:$port/postgres?sslmode=disable"
}

start_redis() {
  pick_port
  launch redis redis-server --bind 127.0.0.1 --port "$port" --dir "$work" --save '' --appendonly yes --appendfsync no
  await redis redis_says "$port" PONG ping
  export GORMFLAKE_TEST_REDIS=127.0.0.1:$port
}

redis_says() { redis-cli -h 127.0.0.1 -p "$1" "${@:3}" | grep -q "$2"; }

# One server that has every slot. It has appendonly no, so that tests can see it refused.
start_redis_cluster() {
  pick_port
  local bus=$port
  pick_port
  launch cluster redis-server --bind 127.0.0.1 --port "$port" --dir "$work" --save '' \
    --cluster-enabled yes --cluster-port "$bus" --cluster-announce-ip 127.0.0.1
  await cluster redis_says "$port" OK cluster addslotsrange 0 16383
  await cluster redis_says "$port" cluster_state:ok cluster info
  export GORMFLAKE_TEST_REDIS_CLUSTER=127.0.0.1:$port
}

start_zookeeper() {
  pick_port
  printf '%s\n' "dataDir=$work/zookeeper" clientPortAddress=127.0.0.1 "clientPort=$port" maxClientCnxns=0 \
    admin.enableServer=false forceSync=no preAllocSize=1024 >"$work/zoo.cfg"
  launch zookeeper java -Xmx256m -XX:TieredStopAtLevel=1 -cp "$zookeeper_jar" org.apache.zookeeper.server.ZooKeeperServerMain "$work/zoo.cfg"
  await zookeeper timeout 2 bash -c "exec 3<>/dev/tcp/127.0.0.1/$port && echo srvr >&3 && grep -q Mode: <&3"
  export GORMFLAKE_TEST_ZOOKEEPER=127.0.0.1:$port
}

stop_servers() {
  if [ ${#server_pids[@]} != 0 ]; then
    kill "${server_pids[@]}" 2>/dev/null || true
    wait "${server_pids[@]}" 2>/dev/null || true
  fi
  rm -rf "$work"
}

make_work_dir() {
  work=$(TMPDIR=${GORMFLAKE_TEST_DATA:-${TMPDIR:-/tmp}} mktemp -d)
  trap stop_servers EXIT
  trap 'exit 130' INT TERM
}

start_servers() {
  make_work_dir
  say "Starting throwaway servers on 127.0.0.1"
  if have_mysql; then start_mysql; fi
  if have mariadbd && have mariadb; then start_mariadb; fi
  if have_postgres; then start_postgres; fi
  if have redis-server; then start_redis && start_redis_cluster; fi
  if have_zookeeper; then start_zookeeper; fi
}
