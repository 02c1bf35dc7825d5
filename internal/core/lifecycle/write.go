package lifecycle

import "time"

// writeRetry is the pause after an awaited journal write has failed.
const writeRetry = 2 * time.Second

// writes numbers the journal writes that something waits for. The journal keeps
// writes in order, and retries a write that has failed.
type writes struct {
	asked, done, failed uint64    // the number of the latest write in each condition
	err                 error     // why the latest write failed; nil once a write has succeeded
	retryAt             time.Time // after a failure, when to ask for another write
}

// Recorded is the outcome of a [Record].
type Recorded struct {
	Write uint64
	Err   error
}

func (e Recorded) apply(m *machine) {
	switch w := &m.writes; {
	case e.Write > w.asked:
	case e.Err == nil:
		w.done = max(w.done, e.Write)
		w.err = nil
		w.retryAt = time.Time{}
	default:
		w.failed = max(w.failed, e.Write)
		w.err = e.Err
		w.retryAt = m.Now.Add(writeRetry)
	}
}

// write asks for a [Recorded] event when this step's facts are durable, and returns the write's number.
func (m *machine) write() uint64 {
	if m.awaited == 0 {
		m.writes.asked++
		m.awaited = m.writes.asked
	}
	return m.awaited
}

func (w writes) isDone(n uint64) bool    { return n != 0 && n <= w.done }
func (w writes) hasFailed(n uint64) bool { return n > w.done && n <= w.failed }
