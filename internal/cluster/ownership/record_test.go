package ownership

import (
	"context"
	"errors"
	"testing"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// slowRecords holds one record. While slow is set, a write has no answer, and lands only when land is called.
type slowRecords struct {
	membership.Records
	value    []byte
	revision catalog.Revision
	slow     bool
	land     func()
}

func (r *slowRecords) Get(context.Context, string) ([]byte, catalog.Revision, error) {
	return r.value, r.revision, nil
}

func (r *slowRecords) Put(_ context.Context, _ string, value []byte, ifRevision catalog.Revision) (catalog.Revision, error) {
	write := func() {
		if r.revision == ifRevision {
			r.value = value
			r.revision++
		}
	}
	if r.slow {
		r.land = write
		return 0, catalog.ErrUnknown
	}
	write()
	return r.revision, nil
}

type clusterOf struct {
	Cluster
	records *slowRecords
}

func (c clusterOf) Records() membership.Records { return c.records }

func TestWriteThatLandsLateDoesNotUndoALaterOne(t *testing.T) {
	records, i := new(slowRecords), &catalog.Instance{ID: 1}
	s := &Service{cfg: Config{Cluster: clusterOf{records: records}}}
	write := func(fenced bool) error {
		return s.changeRecord(t.Context(), i, func(*transferRecord) *transferRecord { return &transferRecord{Fenced: fenced} })
	}
	check.OK(t, write(true))
	records.slow = true
	check.Equal(t, "the outcome is unknown", errors.Is(write(false), catalog.ErrUnknown), true)
	records.slow = false
	check.OK(t, write(true))
	records.land()
	check.Contains(t, string(records.value), `"fenced":true`)

	before := records.revision
	check.OK(t, write(true))
	check.Equal(t, "the revision after a write that changes nothing", records.revision, before)
}
