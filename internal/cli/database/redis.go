package database

import "github.com/torpor-host/torpor/internal/core/manifest"

var redis = Recipe{
	Engine: manifest.Redis, Title: "Redis", Image: "redis:7", Packages: "redis-server", LoadsAtStart: true,
	programs: "redis-server redis-cli redis-check-rdb", user: "redis", port: 6379,
	keys: "ready.check = \"redis\"\n",

	server: `mkdir -p "$DATA_DIR/redis"
cd "$DATA_DIR/redis"
# This file comes from ` + "`torpor db import`" + `, which may delete it until it has been renamed.
mv import.rdb accepted.rdb 2>/dev/null || true
if [ -e accepted.rdb ]; then
  rm -rf appendonlydir dump.rdb
  mv accepted.rdb appendonly.aof # A dump is also a valid beginning of an append-only file.
fi
exec redis-server - <<END
bind $HOST
port $PORT
requirepass $TORPOR_DATABASE_PASSWORD
appendonly yes
save ""
repl-diskless-sync-delay 0
END`,

	login: `export REDISCLI_AUTH="$TORPOR_DATABASE_PASSWORD" REDISCLI_HISTFILE=/dev/null
login="-h $TORPOR_DATABASE_HOST -p $TORPOR_DATABASE_PORT"
`,
	shell: `exec redis-cli $login "$@"`,

	// redis-cli can remove the end marker of a transfer only from a file.
	dump: `dump=${TMPDIR:-/tmp}/dump.rdb
said=$(redis-cli $login --rdb "$dump" 2>&1) || { echo "$said" >&2; exit 1; }
exec cat "$dump"`,

	load: `redis-check-rdb "$dump" >/dev/null || refuse "the dump is not a whole RDB file that this Redis can read, and the database is unchanged"
mv "$dump" "$DATA_DIR/redis/import.rdb"`,
	// Otherwise the next wake would load the dump, and lose all that was written until then.
	unload: `rm -f "$DATA_DIR/redis/import.rdb"`,
}
