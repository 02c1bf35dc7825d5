#!/bin/bash
# Usage, as root: make.sh TORPOR. It writes the fixtures beside this file; see README.md.
set -euo pipefail
torpor=$1 here=$(cd "$(dirname "$0")" && pwd) work=$(mktemp -d /var/tmp/format1.XXXXXX)
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"
edge=127.0.15.1:18080

serve() { # STATE FLAGS...
	export TORPOR_STATE=$work/$1
	"$torpor" serve --http $edge --api off --no-cgroups --app-path /usr/bin:/bin "${@:2}" &
	node=$!
	until "$torpor" ls >/dev/null 2>&1; do sleep 0.1; done
}
stop() { kill "$1"; wait "$1"; }
deploy() { # APP SETTINGS...
	mkdir -p "source/$1"
	cp "$here/app.py" "source/$1"
	printf '%s\n' "name = \"$1\"" 'command = "exec python3 app.py"' 'deploy.settle = "0s"' "${@:2}" >"source/$1/torpor.toml"
	"$torpor" deploy "source/$1"
}
post() { for path in "${@:2}"; do curl -fsS -o /dev/null -X POST -H "Host: $1.localhost" "$edge/$path"; done; }
now() { date -u +%Y-%m-%dT%H:%M:%SZ; }

# A node that stands alone.
mkdir lone
serve lone/state --bucket "$work/lone/bucket"
deploy plain 'schedule = [{ name = "yearly", cron = "0 0 1 7 *", path = "/tick" }]'
post plain 1 a
"$torpor" sleep plain
deploy attic 'data.replicate = true' 'data.park_after = "3s"'
post attic 1 a
attic=$("$torpor" data snapshot attic)
post attic 2 b
"$torpor" sleep attic
notes=('data.replicate = true' 'data.copy_every = "10s"' 'deploy.migrate = "true"')
deploy notes "${notes[@]}"
"$torpor" env set notes SECRET=shared
post notes 1 a
manual=$("$torpor" data snapshot notes)
post notes 2
deploy notes "${notes[@]}" 'env.VERSION = "2"'
"$torpor" instance add notes/acme --add-host acme.test
"$torpor" env set notes/acme SECRET=own
post acme.notes 7 z
"$torpor" sleep notes/acme
kept=$("$torpor" token create kept)
revoked=$("$torpor" token create revoked)
"$torpor" token revoke revoked
post notes 3 b
"$torpor" sleep notes
sleep 3
post notes 4
sleep 3
post notes 5 c
sleep 3
middle=$(now)
sleep 2
post notes 6
sleep 12 # An interval copy is taken.
post notes 7
sleep 3
"$torpor" events --tail 0
kill -9 $node
for process in /proc/[0-9]*; do # The app and its agent go too, as in a power cut.
	if grep -qsa "$work/lone" "$process/environ" "$process/cmdline" && [ "$process" != /proc/$$ ]; then kill -9 "${process#/proc/}" || true; fi
done
sleep 1
tar -C lone --numeric-owner --exclude='*.sock' --exclude=state/run -czf "$here/lone.tar.gz" state bucket
printf '{"manual": "%s", "parked_manual": "%s", "middle": "%s",\n "kept_token": "%s",\n "revoked_token": "%s"}\n' \
	"$manual" "$attic" "$middle" "$kept" "$revoked" >"$here/lone.json"

# A cluster. n2 stops before anything is deployed, so it can learn of that only from etcd.
mkdir cluster
etcd=127.0.15.1:12379
etcd --data-dir etcd --listen-client-urls http://$etcd --advertise-client-urls http://$etcd --listen-peer-urls http://127.0.15.1:12380 2>etcd.log &
sleep 3
shared=(--catalog "etcd://$etcd" --bucket "$work/cluster/bucket")
serve cluster/n1 "${shared[@]}" --name n1 --peer 127.0.15.1:18082
first=$node
"$torpor" node join "$("$torpor" node token)" --state "$work/cluster/n2" --name n2 --peer 127.0.15.2:18082
edge=127.0.15.2:18080 serve cluster/n2 "${shared[@]}" --name n2 --peer 127.0.15.2:18082
stop $node
export TORPOR_STATE=$work/cluster/n1
sleep 2
deploy notes 'data.replicate = true' 'data.failover = true' 'schedule = [{ name = "yearly", cron = "0 0 1 7 *", path = "/tick" }]'
"$torpor" env set notes SECRET=shared
"$torpor" token create kept >/dev/null
post notes 1 a
"$torpor" sleep notes
sleep 3
stop $first
curl -fsS "$etcd/v3/kv/range" -d '{"key": "AA==", "range_end": "AA=="}' | python3 -m json.tool --indent 1 >"$here/etcd.json"
tar -C cluster --numeric-owner --exclude='*.sock' --exclude='n?/run' -czf "$here/cluster.tar.gz" n1 n2 bucket
