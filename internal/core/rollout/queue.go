package rollout

import (
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
)

// Round is the rollout of a release with one version of the app's secrets.
type Round struct {
	Release name.Release `json:"release"`
	Env     name.ID      `json:"env,omitzero"`
}

// RoundOf returns the round in which instances take v.
func RoundOf(v Version) Round { return Round{Release: v.Release, Env: v.AppSecrets} }

// Claim is an instance's place in its app's [Queue]. The zero value claims nothing.
type Claim struct {
	Trying   Round // the round of the instance's open first run
	Swapping bool  // that first run replaces a launch, and is not ready yet
	Awaiting Round // the round in which the instance waits for a slot
}

// Queue gives an app's instances their slots in a rollout. One instance goes first and must
// settle, and then a few swap at a time. The zero value is an empty queue.
type Queue struct {
	claims           map[name.ID]Claim
	trying, swapping map[Round]int
	queues           []queue
}

type queue struct {
	round   Round
	waiting []name.ID // longest wait first
}

// Admits reports whether an instance may begin a first run in a round. Only swaps count
// against concurrency. A wake does not, because a visitor is waiting for it.
func (q *Queue) Admits(id name.ID, round Round, app AppState, swap bool, concurrency int) bool {
	trying, swapping := q.trying[round], q.swapping[round]
	if own := q.claims[id]; own.Trying == round {
		trying, swapping = trying-1, swapping-count(own.Swapping)
	}
	if !app.HasProven(round) {
		return trying == 0
	}
	return !swap || swapping < concurrency
}

// Update replaces an instance's claim, and reports whether that may have freed a slot for a waiting instance.
func (q *Queue) Update(id name.ID, claim Claim) (freed bool) {
	old := q.claims[id]
	if claim == old {
		return false
	}
	if q.claims == nil {
		q.claims = make(map[name.ID]Claim)
		q.trying = make(map[Round]int)
		q.swapping = make(map[Round]int)
	}
	q.claims[id] = claim
	if claim == (Claim{}) {
		delete(q.claims, id)
	}
	q.tally(old, -1)
	q.tally(claim, 1)
	if claim.Awaiting != old.Awaiting {
		q.dequeue(id, old.Awaiting)
		q.enqueue(id, claim.Awaiting)
	}
	return old.Trying != Round{} && len(q.queues) > 0
}

// Heads returns, for each round, the instance that has waited longest.
func (q *Queue) Heads() (heads []name.ID) {
	for _, line := range q.queues {
		heads = append(heads, line.waiting[0])
	}
	return heads
}

func (q *Queue) tally(claim Claim, sign int) {
	add := func(counts map[Round]int, n int) {
		counts[claim.Trying] += n
		if counts[claim.Trying] == 0 {
			delete(counts, claim.Trying)
		}
	}
	if claim.Trying != (Round{}) {
		add(q.trying, sign)
		add(q.swapping, sign*count(claim.Swapping))
	}
}

func (q *Queue) enqueue(id name.ID, round Round) {
	switch at := q.queueOf(round); {
	case at >= 0:
		q.queues[at].waiting = append(q.queues[at].waiting, id)
	case round != Round{}:
		q.queues = append(q.queues, queue{round: round, waiting: []name.ID{id}})
	}
}

func (q *Queue) dequeue(id name.ID, round Round) {
	if at := q.queueOf(round); at >= 0 {
		line := &q.queues[at]
		line.waiting = slices.DeleteFunc(line.waiting, func(other name.ID) bool { return other == id })
		if len(line.waiting) == 0 {
			q.queues = slices.Delete(q.queues, at, at+1)
		}
	}
}

func (q *Queue) queueOf(round Round) int {
	return slices.IndexFunc(q.queues, func(line queue) bool { return line.round == round })
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
