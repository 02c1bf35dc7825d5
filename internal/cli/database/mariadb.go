package database

import "github.com/torpor-host/torpor/internal/core/manifest"

var mariaDB = Recipe{
	Engine: manifest.MariaDB, Title: "MariaDB", Image: "mariadb:11", Packages: "mariadb-server",
	programs: "mariadbd mariadb-install-db mariadb mariadb-dump", user: "mysql", port: 3306,
	keys: "ready.check = \"mariadb\"\n",

	path: "PATH=$PATH:/usr/sbin\n",

	server: `data=$DATA_DIR/mariadb
options="--skip-name-resolve --innodb-log-file-size=32M --character-set-server=utf8mb4 --max-allowed-packet=256M"
if [ ! -d "$data" ]; then
  rm -rf "$data.new"
  said=$(mariadb-install-db --no-defaults --force --datadir="$data.new" --skip-test-db $options) || { echo "$said"; exit 1; }
  mv "$data.new" "$data"
fi
# The password is set at every start, because data that was copied from another instance has that instance's.
setup=${TMPDIR:-/tmp}/setup.sql
cat > "$setup" <<END
CREATE DATABASE IF NOT EXISTS app;
CREATE OR REPLACE USER app IDENTIFIED BY '$TORPOR_DATABASE_PASSWORD';
GRANT ALL ON *.* TO app WITH GRANT OPTION;
END
exec mariadbd --no-defaults --datadir="$data" --bind-address="$HOST" --port="$PORT" --socket= --init-file="$setup" $options`,

	login: `export MYSQL_PWD="$TORPOR_DATABASE_PASSWORD" MYSQL_HISTFILE=/dev/null
login="--no-defaults --protocol=tcp --host=$TORPOR_DATABASE_HOST --port=$TORPOR_DATABASE_PORT --user=app --skip-ssl"
login="$login --default-character-set=utf8mb4 --max-allowed-packet=256M"
`,
	shell: `exec mariadb $login --database=app "$@"`,
	dump:  `exec mariadb-dump $login --single-transaction --routines --events --hex-blob app`,

	// MariaDB can neither rename a database nor roll back a table's creation. So the dump is tried on a spare database first.
	load: `if grep -aqi '^USE ' "$dump"; then
  refuse "the dump names its own databases: make it of one database, without --databases or --all-databases"
fi
if grep -aqE '^-- (MariaDB|MySQL) dump' "$dump" && ! grep -aq '^-- Dump completed' "$dump"; then
  refuse "the dump is cut off: make it again"
fi
load() {
  mariadb $login -e "DROP DATABASE IF EXISTS $1; CREATE DATABASE $1" && mariadb $login --binary-mode "$1" < "$dump" >/dev/null
}
loaded=yes
load "import_$1" || loaded=no
mariadb $login -e "DROP DATABASE IF EXISTS import_$1"
test $loaded = yes || refuse "the dump did not load, and the database is unchanged"
load app`,
	unload: `exec mariadb $login -e "DROP DATABASE IF EXISTS import_$1"`,
}
