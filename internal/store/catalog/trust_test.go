package catalog_test

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const pointerKey = "channel/blog/stable"

// deployed returns a store with that many deploys of blog, and its pointer after each.
func deployed(t *testing.T, trust catalog.Trust, deploys name.Release) (store catalog.Store, pointers [][]byte) {
	store = newStore(t)
	c, err := catalog.Open(t.Context(), store, trust)
	check.OK(t, err)
	follow(t, c, func(catalog.Change) {})
	for number := range deploys {
		check.OK(t, c.Update(t.Context(), func(tx *catalog.Tx) error { deploy(tx, "blog", number+1); return nil }))
		_, err = store.List(t.Context(), func(e catalog.Entry) error {
			if e.Key == pointerKey {
				pointers = append(pointers, e.Value)
			}
			return nil
		})
		check.OK(t, err)
	}
	return store, pointers
}

func TestPointerThatCannotBeBelievedIsLoggedAndIgnored(t *testing.T) {
	untrusted := trust(t)
	var err error
	untrusted.Root, err = keys.NewRoot()
	check.OK(t, err)
	_, foreign := deployed(t, untrusted, 3)
	_, ahead := deployed(t, trust(t), 3)

	for why, pointer := range map[string]func(genuine [][]byte) []byte{
		"not signed":     func([][]byte) []byte { return []byte(`{"release":"v1","serial":9}`) },
		"no trusted key": func([][]byte) []byte { return foreign[2] },
		"key signed it":  func(genuine [][]byte) []byte { return bytes.Replace(genuine[1], []byte(`"v2"`), []byte(`"v1"`), 1) },
		"a later one":    func(genuine [][]byte) []byte { return genuine[0] },
		"is missing":     func([][]byte) []byte { return ahead[2] },
	} {
		var log strings.Builder
		wary := trust(t)
		wary.Log = slog.New(slog.NewTextHandler(&log, nil))
		store, genuine := deployed(t, trust(t), 2)
		running, err := catalog.Open(t.Context(), store, wary)
		check.OK(t, err)
		changed := make(chan struct{})
		follow(t, running, func(catalog.Change) { close(changed) })
		_, err = store.Commit(t.Context(), catalog.Guard{}, []catalog.Write{{Key: pointerKey, Value: pointer(genuine)}})
		check.OK(t, err)
		<-changed

		wary.Seen = map[name.App]rollout.AppState{"blog": {Serial: 2, Pointers: running.Channels("blog")}}
		restarted, err := catalog.Open(t.Context(), store, wary)
		check.OK(t, err)
		for _, c := range []*catalog.Catalog{running, restarted} {
			if r := c.Installed("blog", name.Stable); r == nil || r.Number != 2 {
				t.Errorf("%s: installed is %+v, want v2", why, r)
			}
		}
		if strings.Count(log.String(), why) != 2 {
			t.Errorf("%s: the log has %q", why, log.String())
		}
	}
}

func TestRetiredKeyVerifiesAndAMissingOneWritesNothing(t *testing.T) {
	var roots [2]*keys.Root
	var trusted []byte
	for n := range roots {
		private, public, err := keys.GenerateRoot()
		check.OK(t, err)
		trusted = append(trusted, public...)
		roots[n], err = keys.ParseRoot(trusted)
		check.OK(t, err)
		if n == 0 {
			check.OK(t, roots[n].SignWith(private))
		}
	}
	store, _ := deployed(t, catalog.Trust{Root: roots[0]}, 1)
	c, err := catalog.Open(t.Context(), store, catalog.Trust{Root: roots[1]})
	check.OK(t, err)
	err = c.Update(t.Context(), func(tx *catalog.Tx) error { deploy(tx, "blog", 2); return nil })
	if got := c.Releases("blog"); !errors.Is(err, keys.ErrNoRoot) || len(got) != 1 {
		t.Errorf("got %v, and %d releases", err, len(got))
	}
}

func TestEarlierSecretsAreKeptWithinABound(t *testing.T) {
	first := catalog.Secrets{}.Replace([]byte("first"))
	s := first.Replace([]byte("second"))
	if old, none := s.At(first.Version).Live, s.At(0).Live; string(old) != "first" || none != nil {
		t.Errorf("the first version has %q, and the one before it %q", old, none)
	}
	for range 100 {
		s = s.Replace([]byte("later"))
	}
	if got := s.At(first.Version).Live; string(got) != "later" || len(s.Earlier) > 16 {
		t.Errorf("with %d kept, the first version has %q", len(s.Earlier), got)
	}
}
