# Gets the programs that the tests need. Sourced by the scripts one folder up.

cache=${GORMFLAKE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/gormflake}
mysql_home=$cache/mysql-8.4
zookeeper_jar=/usr/share/java/zookeeper.jar
PATH=$PATH:/usr/sbin

say() { printf '%s\n' "$*" >&2; }
die() { say "error: $*"; exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
  have apt-get || return 1
  say "Installing from Debian: $*"
  as_root apt-get update -qq && as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# conda_install FOLDER PACKAGE...
conda_install() {
  local conda folder=$1
  shift
  for conda in micromamba mamba conda; do
    if have "$conda"; then
      say "Installing from conda-forge into $folder: $*"
      "$conda" create -q -y -p "$folder" --override-channels -c conda-forge "$@" >/dev/null
      return
    fi
  done
  return 1
}

conda_advice() { printf 'put micromamba, mamba or conda on PATH, or the programs in %s/bin' "$1"; }

have_mysql() { [ -x "$mysql_home/bin/mysqld" ]; }
install_mysql() { have_mysql || conda_install "$mysql_home" mysql-server=8.4 mysql-client=8.4; }

golangci_lint() {
  local version=2.12.2
  local folder=$cache/golangci-lint-$version
  [ -x "$folder/bin/golangci-lint" ] || conda_install "$folder" "golangci-lint=$version" || die "golangci-lint $version is needed: $(conda_advice "$folder")"
  # Its cache knows a file by its content but keeps its path, so one that checkouts share looks for nolint comments in the wrong one.
  GOLANGCI_LINT_CACHE=$cache/lint/$(pwd -P | cksum | cut -d' ' -f1) "$folder/bin/golangci-lint" "$@"
}

postgres_bin() {
  local initdb
  initdb=$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
  [ -x "$initdb" ] || initdb=$(command -v initdb) || return 1
  dirname "$initdb"
}

have_postgres() { postgres_bin >/dev/null; }
have_zookeeper() { [ -f "$zookeeper_jar" ] && have java; }

# Sets $packages to the Debian packages whose programs are not there.
find_missing() {
  packages=()
  have gcc || packages+=(gcc libc6-dev) # the race detector and the SQLite driver use cgo
  have node || packages+=(nodejs)
  have mariadbd || packages+=(mariadb-server-core)
  have mariadb || packages+=(mariadb-client-core)
  have mariadb-dump || packages+=(mariadb-client)
  have redis-server || packages+=(redis-server)
  have_zookeeper || packages+=(zookeeper)
  have_postgres || packages+=(postgresql)
  have pgbouncer || packages+=(pgbouncer)
}

# Installs what it can. Under CI=true that has to be everything.
install_missing() {
  find_missing
  have eatmydata || packages+=(eatmydata) # no test needs it, but without it the servers wait for the disk
  [ ${#packages[@]} = 0 ] || apt_install "${packages[@]}" || true
  install_mysql || true
  have cc || have gcc || die "a C compiler is needed, for the SQLite driver and the race detector"
  if [ "${CI:-}" = true ] && [ -n "$(left_out)" ]; then
    die "CI=true allows no skipping. $(left_out)"
  fi
}

# Says which programs are still missing, and how to get them.
left_out() {
  find_missing
  [ ${#packages[@]} = 0 ] || echo "Left out: the tests that need these Debian packages, or their like: ${packages[*]}. Install them, and run this again."
  have_mysql && return
  echo "Left out: the tests on MySQL 8.4$(have mariadbd && echo ", for which MariaDB stands in where it can"). To run them, $(conda_advice "$mysql_home")."
}
