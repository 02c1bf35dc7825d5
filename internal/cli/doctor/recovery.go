package doctor

import (
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// BucketCheck is the outcome of a trial write to a bucket's server.
type BucketCheck struct {
	Asked bool // Asked is false if the bucket is a directory, or if no write was tried.
	Err   error
}

const bucketRemedy = "fix that; until then no data is copied or parked"

func (p Subject) checkBucket() []Finding {
	switch {
	case p.Recovery != nil && p.Recovery.BucketError != nil:
		return []Finding{fail(*p.Recovery.BucketError, bucketRemedy)}
	case p.Bucket.Err != nil:
		return []Finding{fail(p.Bucket.Err.Error(), bucketRemedy)}
	case p.Bucket.Asked:
		return []Finding{ok("its server takes writes, and honours their conditions")}
	}
	return nil
}

func (p Subject) checkRecovery() []Finding {
	r := p.Recovery
	if r == nil {
		return nil
	}
	switch r.Mode {
	case types.RecoveryOff:
		return []Finding{warn("the node's apps, secrets and keys are only on its own disk", "give it a --bucket elsewhere, or take `torpor backup FILE` after each change")}
	case types.RecoveryDrill:
		return []Finding{warn("this node is a drill: it fires no timers, and what it writes stays on its own disk",
			"delete its state when you are done; to replace a node, restore without --drill")}
	case types.RecoveryCluster:
		return nil
	case types.RecoveryOn:
	}
	var all []Finding
	if r.Error != nil {
		all = append(all, fail("the node's own state is not reaching the bucket: "+*r.Error, "fix that: until then, a restore would bring back an earlier state"))
	}
	if !r.Exported {
		all = append(all, warn("the key that opens the node's state in "+r.Bucket+" is only on this disk",
			"run `torpor keys export-recovery`, and keep what it prints off this machine"))
	}
	if len(all) == 0 {
		return []Finding{ok("the node keeps its state in " + r.Bucket + ", and its recovery key has been exported")}
	}
	return all
}
