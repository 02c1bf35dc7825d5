package etcd

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/torpor-host/torpor/internal/cluster/etcd/etcdtest"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/storetest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

var bulkSize = flag.Int("bulk", 20_000, "how many records the large commit has")

const founder name.ID = 1

func expectError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func dial(t *testing.T, cfg Config, cluster name.ID) *Client {
	t.Helper()
	c, err := Dial(cfg, cluster)
	check.OK(t, err)
	t.Cleanup(func() { check.OK(t, c.Close()) })
	return c
}

// found returns the client of a new cluster under a prefix of its own.
func found(t *testing.T, address string) *Client {
	t.Helper()
	c := dial(t, Config{URL: "etcd://" + address + "/" + name.NewID().String()}, 0)
	check.OK(t, c.Found(t.Context(), founder, nil))
	return c
}

func set(key, value string) catalog.Write { return catalog.Write{Key: key, Value: []byte(value)} }

func commitAll(t *testing.T, c *Client, writes ...catalog.Write) catalog.Revision {
	t.Helper()
	revision, err := c.Commit(t.Context(), catalog.Guard{}, writes)
	check.OK(t, err)
	return revision
}

func many(count int, value string) (writes []catalog.Write) {
	for n := range count {
		writes = append(writes, set(fmt.Sprintf("instance/blog/%07d", n), value))
	}
	return writes
}

// tally returns how many keys have each value, with the revision that they have it from.
func tally(t *testing.T, c *Client) map[string]int {
	t.Helper()
	counts := make(map[string]int)
	_, err := c.List(t.Context(), func(e catalog.Entry) error { counts[fmt.Sprintf("%.8s@%d", e.Value, e.Revision)]++; return nil })
	check.OK(t, err)
	return counts
}

func expectTally(t *testing.T, c *Client, value string, revision catalog.Revision, count int) {
	t.Helper()
	if got, want := tally(t, c), map[string]int{fmt.Sprintf("%.8s@%d", value, revision): count}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func expectNoStage(t *testing.T, c *Client) {
	t.Helper()
	left, err := c.read(t.Context(), c.get(stageDir, clientv3.WithPrefix(), clientv3.WithKeysOnly()))
	check.OK(t, err)
	if len(left.all(0)) > 0 {
		t.Errorf("%d parts are left", len(left.all(0)))
	}
}

func TestContract(t *testing.T) {
	t.Parallel()
	server := etcdtest.Start(t)
	storetest.Run(t, func(t *testing.T) catalog.Store { return found(t, server.Addr) })
	storetest.RunFaults(t, func(t *testing.T) (catalog.Store, storetest.Faults) {
		proxy := etcdtest.StartProxy(t, server.Addr)
		return found(t, proxy.Addr()), storetest.Faults{
			Compact: func() { check.OK(t, server.Compact()) },
			Breaks:  []func(){func() { proxy.Cut(); proxy.Heal() }, func() { server.Stop(); check.OK(t, server.Start()) }},
		}
	})
}

func TestCommitLargerThanAnyRequestIsWatchedAsOne(t *testing.T) {
	t.Parallel()
	c, value := found(t, etcdtest.Start(t).Addr), strings.Repeat("v", 100)
	before, began := commitAll(t, c), time.Now()
	revision := commitAll(t, c, append(many(*bulkSize, value), set("large", strings.Repeat("v", maxValue)))...)
	t.Log("committed after", time.Since(began))
	expectTally(t, c, value, revision, *bulkSize+1)
	t.Log("listed after", time.Since(began))
	expectNoStage(t, c)
	done := errors.New("done")
	expectError(t, c.Watch(t.Context(), before, func(entries []catalog.Entry, at catalog.Revision) error {
		if len(entries) != *bulkSize+1 || at != revision {
			t.Errorf("got %d entries at revision %d", len(entries), at)
		}
		return done
	}), done)
	if _, err := c.Commit(t.Context(), catalog.Guard{}, []catalog.Write{set("larger", strings.Repeat("v", maxValue+1))}); fault.KindOf(err) != fault.TooMany {
		t.Errorf("a record that is too large: %v", err)
	}
}

func TestCommitterThatDiesLeavesAllOrNothing(t *testing.T) {
	t.Parallel()
	c := found(t, etcdtest.Start(t).Addr)
	first := commitAll(t, c, many(300, "old")...)
	writes, err := lastOfEach(append(many(300, strings.Repeat("new", 1000)), catalog.Write{Key: "instance/blog/0000299"}))
	check.OK(t, err)

	_, err = c.stage(t.Context(), first, writes)
	check.OK(t, err)
	expectTally(t, c, "old", first, 300)
	second := commitAll(t, c)
	expectNoStage(t, c)
	_, err = c.stage(t.Context(), first, writes)
	expectError(t, err, catalog.ErrStale)

	id, err := c.stage(t.Context(), second, writes)
	check.OK(t, err)
	third, err := c.write(t.Context(), nil, c.put(commitKey, encode(commit{Follows: second, Stage: id})))
	check.OK(t, err)
	_, err = c.write(t.Context(), nil, c.entryOps(writes[:10], third.revision())...)
	check.OK(t, err)
	expectTally(t, c, "newnewne", third.revision(), 299)
	_, err = c.Commit(t.Context(), catalog.Guard{Key: "instance/blog/0000200", Revision: third.revision()}, nil)
	check.OK(t, err)
	expectTally(t, c, "newnewne", third.revision(), 299)
	expectNoStage(t, c)
}

func TestCommitWithNoAnswerSaysThatItsOutcomeIsUnknown(t *testing.T) {
	t.Parallel()
	proxy := etcdtest.StartProxy(t, etcdtest.Start(t).Addr)
	c := found(t, proxy.Addr())
	last := commitAll(t, c)
	proxy.Stall()
	refusal := make(chan error)
	go func() { _, err := c.Commit(t.Context(), catalog.Guard{}, nil); refusal <- err }()
	_, err := c.append(t.Context(), commit{Follows: last})
	expectError(t, err, catalog.ErrUnknown)
	if err := <-refusal; errors.Is(err, catalog.ErrUnknown) || fault.KindOf(err) != fault.Unavailable {
		t.Errorf("a commit that was never sent: %v", err)
	}
}

func TestCommitWhileLapsedNeedsTheLeaseToBeAbsentAsItIsMade(t *testing.T) {
	t.Parallel()
	c := found(t, etcdtest.Start(t).Addr)
	const node = 7
	ctx := WhileLapsed(t.Context(), node, 0)
	last, err := c.Commit(ctx, catalog.Guard{}, nil)
	check.OK(t, err)
	lease, err := c.Lease(ctx, node, time.Hour, time.Second)
	check.OK(t, err)
	defer lease.Close()
	_, err = c.append(ctx, commit{Follows: last})
	expectError(t, err, catalog.ErrStale)
	_, err = c.Commit(ctx, catalog.Guard{}, nil)
	expectError(t, err, catalog.ErrLive)

	again, err := c.Lease(ctx, node, time.Minute, 2*time.Second)
	check.OK(t, err)
	defer again.Close()
	if renewal, err := again.Renew(ctx); err != nil || again.id != lease.id || renewal != (Renewal{Wait: 2 * time.Second, Catalog: last}) {
		t.Errorf("a second process got another lease: %+v, %v", renewal, err)
	}
	_, err = c.conn.Load().Revoke(ctx, lease.id)
	check.OK(t, err)
	_, err = lease.Renew(ctx)
	expectError(t, err, ErrLapsed)

	// The lease is absent again, but the node may still be counting on the one that it had meanwhile.
	_, err = c.append(ctx, commit{Follows: last})
	expectError(t, err, catalog.ErrStale)
	_, err = c.Commit(ctx, catalog.Guard{}, nil)
	expectError(t, err, catalog.ErrLive)

	var state LeaseState
	watching, stop := context.WithCancel(ctx)
	defer stop()
	expectError(t, c.WatchLeases(watching, func(all map[name.ID]LeaseState) { state = all[node]; stop() }), context.Canceled)
	if state.Held || state.Wait != 2*time.Second {
		t.Errorf("after the lapse: %+v", state)
	}
	_, err = c.Commit(WhileLapsed(ctx, node, state.Term), catalog.Guard{}, nil)
	check.OK(t, err)
}

func TestRecordsAreSwappedByRevision(t *testing.T) {
	t.Parallel()
	records, ctx := found(t, etcdtest.Start(t).Addr).Records(), t.Context()
	first, err := records.Put(ctx, "a", []byte("1"), 0)
	check.OK(t, err)
	_, err = records.Put(ctx, "a", []byte("2"), 0)
	expectError(t, err, catalog.ErrStale)
	if value, revision, err := records.Get(ctx, "a"); string(value) != "1" || revision != first || err != nil {
		t.Errorf("got %q at %d (%v)", value, revision, err)
	}
	check.OK(t, records.Delete(ctx, "a"))
	if value, revision, err := records.Get(ctx, "a"); value != nil || revision != 0 || err != nil {
		t.Errorf("got %q at %d (%v)", value, revision, err)
	}
}

func TestFoundingIsRepeatableOnlyByTheFounderAndUntilUse(t *testing.T) {
	t.Parallel()
	cfg := Config{URL: etcdtest.Start(t).URL()}
	isVacant := func(node name.ID) bool {
		vacant, err := dial(t, cfg, 0).Discover(t.Context(), node)
		check.OK(t, err)
		return vacant
	}
	c := dial(t, cfg, 0)
	check.OK(t, c.Found(t.Context(), founder, many(200, "first")))
	check.OK(t, c.Found(t.Context(), founder, many(1, "second")))
	if got := tally(t, c); len(got) != 1 || !isVacant(founder) || isVacant(founder+1) {
		t.Errorf("after a second founding: %v", got)
	}
	commitAll(t, c)
	if isVacant(founder) || c.Found(t.Context(), founder, nil) == nil {
		t.Error("a cluster that has been used can be founded again")
	}
	_, err := dial(t, cfg, c.Cluster()+1).Commit(t.Context(), catalog.Guard{}, nil)
	expectError(t, err, catalog.ErrDiverged)
}

func TestTLSAndPasswordAreUsedAndThePasswordIsNeverShown(t *testing.T) {
	t.Parallel()
	server := etcdtest.New(t)
	server.TLS = true
	check.OK(t, server.Start())
	check.OK(t, server.Protect("node", "sesame", "/torpor/"))
	cfg := Config{URL: server.URL(), User: "node", PasswordFile: filepath.Join(t.TempDir(), "password")}
	cfg.Cert, cfg.Key = server.Certificate()
	cfg.CA = cfg.Cert

	check.OK(t, os.WriteFile(cfg.PasswordFile, []byte("sesame oil\n"), 0o600))
	if _, err := dial(t, cfg, 0).Discover(t.Context(), founder); err == nil || !strings.Contains(err.Error(), "--catalog-user") || strings.Contains(err.Error(), "sesame") {
		t.Errorf("with the wrong password: %v", err)
	}
	check.OK(t, os.WriteFile(cfg.PasswordFile, []byte("sesame\n"), 0o600))
	c := dial(t, cfg, 0)
	check.OK(t, c.Found(t.Context(), founder, nil))
	check.OK(t, server.LogOut())
	commitAll(t, c, set("a", "1"))
	server.Stop()
	check.OK(t, server.Start())
	commitAll(t, c, set("a", "2"))

	cfg.CA = ""
	if _, err := dial(t, cfg, 0).Discover(t.Context(), founder); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("with an unknown authority: %v", err)
	}
}

func TestBadSettingsAreRefusedWithoutRepeatingThem(t *testing.T) {
	const good = "etcd://127.0.0.1:1"
	for _, cfg := range []Config{
		{URL: "etcd://root:sesame@127.0.0.1:1"}, {URL: "http://127.0.0.1:1"}, {URL: "etcd://"}, {URL: "etcd://127.0.0.1"}, {URL: good + ","},
		{URL: good + "/x?password=sesame"}, {URL: good, User: "root"}, {URL: good, User: "root", PasswordFile: "sesame"},
		{URL: good, Cert: "cert.pem"}, {URL: good, CA: os.DevNull},
	} {
		if _, err := Dial(cfg, 0); fault.KindOf(err) != fault.Invalid || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%+v: %v", cfg, err)
		}
	}
}
