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
  have apt-get || die "these Debian packages, or their like, are needed: $*"
  say "Installing from Debian: $*"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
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
  die "these come from conda-forge: $*. Put micromamba, mamba or conda on PATH, or the programs in $folder/bin"
}

install_mysql() {
  [ -x "$mysql_home/bin/mysqld" ] || conda_install "$mysql_home" mysql-server=8.4 mysql-client=8.4
}

postgres_bin() {
  local initdb
  initdb=$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
  [ -x "$initdb" ] || initdb=$(command -v initdb) || return 1
  dirname "$initdb"
}

install_missing() {
  local packages=()
  have gcc || packages+=(gcc libc6-dev) # the race detector and the SQLite driver use cgo
  have node || packages+=(nodejs)
  have mariadbd || packages+=(mariadb-server-core)
  have mariadb || packages+=(mariadb-client-core)
  have mariadb-dump || packages+=(mariadb-client)
  have redis-server || packages+=(redis-server)
  [ -f "$zookeeper_jar" ] && have java || packages+=(zookeeper)
  have pt-online-schema-change || packages+=(percona-toolkit)
  postgres_bin >/dev/null || packages+=(postgresql)
  [ ${#packages[@]} = 0 ] || apt_install "${packages[@]}"
  install_mysql
}
