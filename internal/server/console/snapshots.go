package console

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// snapshotsListed limits the list on a page.
const snapshotsListed = 100

var snapshotsPage = formPage{draw: drawSnapshots, apply: changeData}

// snapshots is the page of an instance's snapshots.
type snapshots struct {
	Instance   name.Instance
	Snapshots  []types.Snapshot // the newest first
	Older      int              // how many are left out
	Incomplete *string
	Turn       int64 // as in an [order], so that reloading the page cannot restore twice
	Outcome    outcome
}

func drawSnapshots(v *visit, result outcome) (picture, error) {
	n, err := v.namedInstance()
	if err != nil {
		return nil, err
	}
	list, err := v.node.Snapshots(v.Context(), n)
	whole := slices.DeleteFunc(list.Snapshots, func(s types.Snapshot) bool { return !snapshot.Kind(s.Kind).IsWhole() })
	slices.Reverse(whole)
	shown := whole[:min(len(whole), snapshotsListed)]
	return drawing[snapshots]{Template: "snapshots", Title: "Snapshots of " + string(n), Visit: v, IsStill: true, Data: snapshots{
		Instance: n, Snapshots: shown, Older: len(whole) - len(shown), Incomplete: list.Incomplete,
		Turn: v.actions.of(subject{Instance: n}).turn, Outcome: result,
	}}, err
}

// changeData takes or restores a snapshot. Like a button's order, that shows as pending on the
// instance's other pages, and goes on if the browser leaves.
func changeData(v *visit, form url.Values) (result outcome, err error) {
	o := order{verb: verb(form.Get("do"))}
	if o.Instance, err = v.namedInstance(); err != nil {
		return outcome{}, err
	}
	if o.turn, err = strconv.ParseInt(form.Get("turn"), 10, 64); err != nil || !o.verb.isForData() {
		return outcome{}, errNoSuchForm
	}
	if err := v.checkMayOrder(o); err != nil {
		return outcome{}, err
	}
	end, err := v.actions.begin(o, v.Caller.Name)
	if err != nil {
		return outcome{}, err
	}
	defer func() { end(err) }()
	ctx, cancel := outlastBrowser(v.Context())
	defer cancel()
	if o.verb == restore {
		return v.restore(ctx, o.Instance, form.Get("snapshot"))
	}
	taken, err := v.node.TakeSnapshot(ctx, o.Instance)
	if err != nil {
		return outcome{}, err
	}
	return outcome{Done: fmt.Sprintf("Took the snapshot %s.", taken.ID), Warning: taken.Notice}, nil
}

func (v *visit) restore(ctx context.Context, n name.Instance, idText string) (outcome, error) {
	id, err := datadir.ParseSnapshot(idText)
	if err != nil {
		return outcome{}, err
	}
	restored, err := v.node.RestoreData(ctx, n, types.Restore{Moment: types.Moment{Snapshot: id}})
	if err != nil {
		return outcome{}, err
	}
	done := fmt.Sprintf("Restored the snapshot %s.", id)
	if len(restored.Dependencies) > 0 {
		done += " Restored with it: " + human.And(restored.Dependencies) + "."
	}
	if restored.Kept != nil {
		done += fmt.Sprintf(" The data that it replaced is in the snapshot %s.", restored.Kept)
	}
	return outcome{Done: done, Warning: restored.Notice}, nil
}
