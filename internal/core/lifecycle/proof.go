package lifecycle

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
)

// An app that has refused to sleep is asked again after its idle window, within these bounds.
const (
	minAskAgain = time.Second
	maxAskAgain = 30 * time.Second
	// After a release that went wrong, asking costs visitors a wait, so it is done seldom.
	troubledAskAgain = 5 * time.Minute
)

// Alarm is when an app that sleeps must be awake again. The zero value is none.
type Alarm struct {
	Wake     time.Time `json:"wake,omitzero"`
	Deadline time.Time `json:"deadline,omitzero"` // it stays awake until this has passed
}

// Objection is why an app may not sleep, in the words of whatever was asked.
type Objection struct {
	Code   AwakeCode
	Detail string
}

// Armed brings the alarm that a proof under way has found. It is kept with the
// facts, and replaces the standing one only when this sleep has completed.
type Armed struct {
	Attempt uint64
	Alarm   Alarm
}

func (e Armed) apply(m *machine) {
	if m.Launch.Stage == Proving && e.Attempt == m.attempts {
		m.Facts.Alarm = &e.Alarm
	}
}

// Proved is the outcome of [Prove]. With no Objection, the app may sleep.
type Proved struct {
	Attempt   uint64
	Objection Objection
}

func (e Proved) apply(m *machine) {
	if m.Launch.Stage != Proving || e.Attempt != m.attempts {
		return
	}
	m.objection = e.Objection
	if e.Objection.Code == "" {
		m.Launch.proved = true
		return
	}
	m.objectedAt, m.askAgainAt = m.Now, m.Now.Add(min(max(m.Plan().Idle, minAskAgain), maxAskAgain))
	m.resume(fault.Conflict.Errorf("it stays awake: %s", e.Objection.Detail))
}

// ProofCancelled is the outcome of [CancelProof]: the app admits work again.
type ProofCancelled struct {
	Launch  name.ID
	Trouble string // why the app never confirmed that, if it did not
}

func (e ProofCancelled) apply(m *machine) {
	if e.Launch != m.Launch.ID || !m.Launch.releasing {
		return
	}
	m.Launch.releasing, m.Facts.Proving = false, false
	if e.Trouble != "" {
		m.objection = Objection{Code: AwakeHandshake, Detail: e.Trouble}
		m.objectedAt, m.askAgainAt = m.Now, m.Now.Add(troubledAskAgain)
	}
	if m.Launch.Stage == CancellingProof {
		m.resume(nil)
	}
}

func (m *machine) prove() {
	m.attempts++
	m.Launch.Stage, m.Facts.Proving = Proving, true
	m.do(Prove{Launch: m.Launch.ID, Attempt: m.attempts})
}

// release keeps the gate closed until the app has been let out of its drain.
func (m *machine) release() {
	if !m.Launch.releasing {
		m.do(CancelProof{Launch: m.Launch.ID})
	}
	m.Launch.Stage = CancellingProof
	m.Launch.releasing = true
	m.Launch.proved = false
	m.Facts.Alarm = nil
}

// keepProof acts on the proof with which a launch went to sleep.
func (m *machine) keepProof() {
	if m.Facts.Alarm != nil {
		m.do(SetAlarm{Alarm: *m.Facts.Alarm})
	}
	m.Facts.Unproven = false
}
