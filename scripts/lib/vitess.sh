# Vitess, and the throwaway servers under it. Sourced after install.sh and servers.sh.

vitess_version=v0.24.4
vitess=$cache/vitess-$vitess_version
etcd_home=$cache/etcd

# Vitess is built in a module of its own.
install_vitess() {
  local program missing=()
  for program in vttestserver vtcombo mysqlctl vtctld vtctldclient vttablet vtgate; do
    [ -x "$vitess/bin/$program" ] || missing+=("vitess.io/vitess/go/cmd/$program@$vitess_version")
  done
  [ ${#missing[@]} != 0 ] || return 0
  say "Building Vitess $vitess_version into $vitess"
  mkdir -p "$vitess/module"
  (
    cd "$vitess/module"
    [ -f go.mod ] || go mod init vitesstools
    go get -tool "${missing[@]}"
    GOBIN=$vitess/bin CGO_ENABLED=0 go install tool
  )
}

install_etcd() { [ -x "$etcd_home/bin/etcd" ] || conda_install "$etcd_home" etcd; }

start_etcd() {
  pick_port
  local peers=http://127.0.0.1:$port
  pick_port
  launch etcd "$etcd_home/bin/etcd" --data-dir "$work/etcd" --listen-client-urls "http://127.0.0.1:$port" --advertise-client-urls "http://127.0.0.1:$port" \
    --listen-peer-urls "$peers" --initial-advertise-peer-urls "$peers" --initial-cluster "default=$peers"
  await etcd "$etcd_home/bin/etcdctl" --endpoints "127.0.0.1:$port" endpoint health
  export GORMFLAKE_TEST_ETCD=127.0.0.1:$port
}

# start_small_mysqls COUNT: exports their ports. All are copies of one data folder, less the file that has the server's UUID.
start_small_mysqls() {
  local n ports=() small=(--innodb-log-writer-threads=OFF --innodb-buffer-pool-size=32M --innodb-redo-log-capacity=8M --max-connections=300)
  pick_port
  mysql_flags empty "${small[@]}"
  prepare empty "$mysql_home/bin/mysqld" "${flags[@]}" --initialize-insecure
  rm "$work/empty/auto.cnf"
  for n in $(seq "$1"); do
    pick_port
    ports+=("$port")
    cp -r "$work/empty" "$work/mysql$n"
    mysql_flags "mysql$n" "${small[@]}"
    launch "mysql$n" "$mysql_home/bin/mysqld" "${flags[@]}" --mysqlx=0 --server-id="$n" --gtid-mode=ON --enforce-gtid-consistency
  done
  for n in $(seq "$1"); do
    await "mysql$n" "$mysql_home/bin/mysql" --no-defaults -h127.0.0.1 -P"${ports[n - 1]}" -uroot -e 'SELECT 1'
  done
  export GORMFLAKE_TEST_VITESS_PORTS=${ports[*]}
}

# An empty cluster in one process: the keyspace app with four shards, and the unsharded keyspace home.
start_vttestserver() {
  local source
  source=$(cd "$vitess/module" && go list -m -f '{{.Dir}}' vitess.io/vitess)
  mkdir -p "$work"/{root/bin,root/config/mycnf,data,schema/app,schema/home}
  # Copies, because the account that runs Vitess may not be able to read the cache.
  cp "$vitess"/bin/{vttestserver,vtcombo,mysqlctl} "$work/root/bin/"
  cp -a "$mysql_home" "$work/mysql"
  cp "$source/config/init_db.sql" "$work/root/config/"
  cp "$source/config/mycnf/test-suite.cnf" "$work/root/config/mycnf/"
  printf '[mysqld]\nbind-address=127.0.0.1\nmysqlx=0\n' >"$work/loopback.cnf"
  GORMFLAKE_TEST_VSCHEMA=$work/schema/app/vschema.json go test -count=1 ./gormflake/internal/shardtest -run '^TestVSchema$'

  unprivileged "$work"
  pick_port
  launch vitess "${run[@]}" env HOME="$work" USER=nobody VTROOT="$work/root" VTDATAROOT="$work/data" VT_MYSQL_ROOT="$work/mysql" \
    PATH="$work/root/bin:$work/mysql/bin:$PATH" vttestserver --port "$port" \
    --mysql-bind-host 127.0.0.1 --vtcombo-bind-host 127.0.0.1 --grpc-bind-address 127.0.0.1 --tablet-hostname 127.0.0.1 \
    --extra-my-cnf "$work/loopback.cnf" --keyspaces app,home --num-shards 4,1 --schema-dir "$work/schema" \
    --gateway-initial-tablet-timeout 1s
  await vitess grep -q '"port"' "$work/vitess.log"
  export GORMFLAKE_TEST_VITESS="root@tcp(127.0.0.1:$((port + 3)))/"
}

# only_loopback 'PID|PID': prints the TCP addresses on which some processes and those under them listen, and fails if one is not 127.0.0.1.
only_loopback() {
  local pids=$1 children=$1
  while children=$(pgrep -d '|' -P "${children//|/,}"); do pids+="|$children"; done
  ss -Hltnp | awk -v mine="pid=($pids)," '$0 ~ mine { print $4; open += $4 !~ /^(\[::ffff:)?127\.0\.0\.1]?:/ } END { exit open > 0 }'
}

# Puts Vitess's programs on PATH. Its servers refuse root, so for root they are copies that run as another account.
use_vitess() {
  local program
  mkdir "$work/bin" "$work/vitess"
  unprivileged "$work/vitess"
  [ ${#run[@]} = 0 ] || for program in vtctld vttablet vtgate; do
    cp "$vitess/bin/$program" "$work/vitess/"
    printf '#!/bin/sh\nexec %s "%s" "$@"\n' "${run[*]}" "$work/vitess/$program" >"$work/bin/$program"
    chmod +x "$work/bin/$program"
  done
  export PATH=$work/bin:$vitess/bin:$PATH VTDATAROOT=$work/vitess
}
