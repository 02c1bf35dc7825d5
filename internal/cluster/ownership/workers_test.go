package ownership_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// answering is a cluster whose lost node has no lease, but still answers.
type answering struct{ cluster }

func (c answering) Members() []membership.Member {
	all := c.cluster.Members()
	for n := range all {
		all[n].Reachable = true
	}
	return all
}

func TestWhatAWorkerCanCauseInEtcdDoesNotGiveItAnInstance(t *testing.T) {
	const fenced = `{"format": 1, "fenced": true}`
	signedWith := func(token string) string {
		mac := hmac.New(sha256.New, []byte("torpor transfer record "+token))
		mac.Write([]byte(fenced))
		return fmt.Sprintf("%s\n%x", fenced, mac.Sum(nil))
	}
	for what, c := range map[string]struct {
		record       string
		worker       name.ID
		ownerAnswers bool
		want         name.ID
	}{
		"a signed record":                   {record: signedWith("db"), worker: third, want: third},
		"an unsigned one, with no worker":   {record: fenced, want: third},
		"an unsigned one":                   {record: fenced, worker: third, want: other},
		"one with another instance's token": {record: signedWith("web"), worker: third, want: other},
		"an owner that still answers":       {record: signedWith("db"), worker: third, ownerAnswers: true, want: other},
		"a worker that would decide":        {record: signedWith("db"), worker: self, want: other},
	} {
		t.Run(what, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				r := w.deploy("db", other, failsOver)
				w.update(func(tx *catalog.Tx) {
					tx.PutNode(&catalog.Node{ID: self, Name: "self", Draining: true, Worker: c.worker == self})
					tx.PutNode(&catalog.Node{ID: third, Name: "third", Worker: c.worker == third})
				})
				w.lost = other
				w.records.texts["dossier/"+r.ID.String()] = c.record
				owned, err := ownership.LoadOwnedInstances(t.Context(), self, copyStates{})
				check.OK(t, err)
				cfg := ownership.Config{
					OwnedInstances: owned, Catalog: w.catalog, Cluster: cluster{w}, Data: &w.data, Journal: copyStates{}, Log: slog.New(slog.DiscardHandler),
					Token: func(n name.Instance, _ name.ID) string { return string(n) },
				}
				if c.ownerAnswers {
					cfg.Cluster = answering{cluster{w}}
				}
				w.runUntilTheEnd(ownership.New(cfg).Run)
				time.Sleep(time.Minute)
				check.Equal(t, "owner", w.resolve("db").Node, c.want)
			})
		})
	}
}
