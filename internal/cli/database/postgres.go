package database

import "github.com/torpor-host/torpor/internal/core/manifest"

var postgres = Recipe{
	Engine: manifest.Postgres, Title: "PostgreSQL", Image: "postgres:17", Packages: "postgresql",
	programs: "postgres initdb psql pg_dump pg_restore", user: "postgres", port: 5432,
	keys: "stop.signal = \"INT\"\nready.check = \"postgres\"\n",

	path: `# Debian keeps each version apart. Use the one that made the data, or else the newest.
version=$(cat "$DATA_DIR/postgres/PG_VERSION" 2>/dev/null || ls /usr/lib/postgresql 2>/dev/null | sort -n | tail -n 1)
PATH=/usr/lib/postgresql/$version/bin:$PATH
`,

	server: `export LC_ALL=C.UTF-8
data=$DATA_DIR/postgres
sql() { postgres --single -D "$1" -c exit_on_error=on -c log_min_error_statement=panic -c log_checkpoints=off postgres >/dev/null; }
if [ ! -d "$data" ]; then
  rm -rf "$data.new"
  initdb -D "$data.new" -U postgres -E UTF8 -A reject >/dev/null
  echo 'host all all all scram-sha-256' > "$data.new/pg_hba.conf"
  echo 'CREATE DATABASE app' | sql "$data.new"
  mv "$data.new" "$data"
fi
# A copy of a running server's data has this file. torpor never runs two servers on one directory.
rm -f "$data/postmaster.pid"
# Data that was copied from another instance has that instance's password.
sum=$(echo "$TORPOR_DATABASE_PASSWORD" | cksum)
if [ "$sum" != "$(cat "$data/password.cksum" 2>/dev/null)" ]; then
  echo "ALTER ROLE postgres PASSWORD '$TORPOR_DATABASE_PASSWORD'" | sql "$data"
  echo "$sum" > "$data/password.cksum"
fi
exec postgres -D "$data" -h "$HOST" -p "$PORT" -k ""`,

	login: `export PGHOST="$TORPOR_DATABASE_HOST" PGPORT="$TORPOR_DATABASE_PORT" PGPASSWORD="$TORPOR_DATABASE_PASSWORD"
export PGUSER=postgres PGDATABASE=app LC_ALL=C.UTF-8 PSQL_HISTORY=/dev/null
`,
	shell: `exec psql "$@"`,
	dump:  `exec pg_dump --no-owner --no-privileges`,

	// The dump goes into a new database, which replaces the old one only if all of it has loaded.
	load: `admin() { PGOPTIONS='-c client_min_messages=error' psql -X -q -v ON_ERROR_STOP=1 -d postgres "$@"; }
new=import_$1
if [ "$(head -c 5 "$dump")" = PGDMP ]; then
  load() { pg_restore --no-owner --no-privileges --exit-on-error -d "$new" "$dump"; }
else
  if grep -aq '^\\connect ' "$dump"; then
    refuse "the dump names its own databases: make it with pg_dump, and without --create"
  fi
  if grep -aq '^-- PostgreSQL database dump' "$dump" && ! grep -aq '^-- PostgreSQL database dump complete' "$dump"; then
    refuse "the dump is cut off: make it again"
  fi
  load() { psql -X -q -v ON_ERROR_STOP=1 -d "$new" -f - < "$dump" >/dev/null; }
fi
admin -c "CREATE DATABASE \"$new\""
if ! load; then
  admin -c "DROP DATABASE \"$new\" WITH (FORCE)"
  refuse "the dump did not load, and the database is unchanged"
fi
admin -c 'DROP DATABASE IF EXISTS app WITH (FORCE)' -c "ALTER DATABASE \"$new\" RENAME TO app"`,
	unload: `exec psql -X -q -d postgres -c "DROP DATABASE IF EXISTS \"import_$1\" WITH (FORCE)"`,
}
