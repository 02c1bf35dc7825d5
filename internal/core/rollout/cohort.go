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
func RoundOf(v Version) Round { return Round{Release: v.Release, Env: v.Env} }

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
func (c *Queue) Admits(id name.ID, round Round, book AppState, swap bool, concurrency int) bool {
	trying, swapping := c.trying[round], c.swapping[round]
	if own := c.claims[id]; own.Trying == round {
		trying, swapping = trying-1, swapping-count(own.Swapping)
	}
	if !book.HasProven(round) {
		return trying == 0
	}
	return !swap || swapping < concurrency
}

// Update replaces an instance's claim, and reports whether that may have freed a slot for a waiting instance.
func (c *Queue) Update(id name.ID, claim Claim) (freed bool) {
	old := c.claims[id]
	if claim == old {
		return false
	}
	if c.claims == nil {
		c.claims = make(map[name.ID]Claim)
		c.trying = make(map[Round]int)
		c.swapping = make(map[Round]int)
	}
	c.claims[id] = claim
	if claim == (Claim{}) {
		delete(c.claims, id)
	}
	c.tally(old, -1)
	c.tally(claim, 1)
	if claim.Awaiting != old.Awaiting {
		c.dequeue(id, old.Awaiting)
		c.enqueue(id, claim.Awaiting)
	}
	return old.Trying != Round{} && len(c.queues) > 0
}

// Heads returns, for each round, the instance that has waited longest.
func (c *Queue) Heads() (heads []name.ID) {
	for _, q := range c.queues {
		heads = append(heads, q.waiting[0])
	}
	return heads
}

func (c *Queue) tally(claim Claim, sign int) {
	add := func(counts map[Round]int, n int) {
		counts[claim.Trying] += n
		if counts[claim.Trying] == 0 {
			delete(counts, claim.Trying)
		}
	}
	if claim.Trying != (Round{}) {
		add(c.trying, sign)
		add(c.swapping, sign*count(claim.Swapping))
	}
}

func (c *Queue) enqueue(id name.ID, round Round) {
	switch at := c.queueOf(round); {
	case at >= 0:
		c.queues[at].waiting = append(c.queues[at].waiting, id)
	case round != Round{}:
		c.queues = append(c.queues, queue{round: round, waiting: []name.ID{id}})
	}
}

func (c *Queue) dequeue(id name.ID, round Round) {
	if at := c.queueOf(round); at >= 0 {
		q := &c.queues[at]
		q.waiting = slices.DeleteFunc(q.waiting, func(other name.ID) bool { return other == id })
		if len(q.waiting) == 0 {
			c.queues = slices.Delete(c.queues, at, at+1)
		}
	}
}

func (c *Queue) queueOf(round Round) int {
	return slices.IndexFunc(c.queues, func(q queue) bool { return q.round == round })
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
