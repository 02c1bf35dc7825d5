package main

// inRollout names a test of a guard that a whole node seldom or never reaches,
// as other guards stand before it.
func inRollout(test string) catcher { return catcher{pkg: "internal/core/rollout", test: test} }

var mutants = []mutant{
	{
		name: "a marker lifts a record", catcher: simulation, file: "internal/core/rollout/case.go",
		old: "if c.Good.Release == 0 {",
		new: "if c.Good.Release == 0 || c.Marker != nil {",
	},
	{
		name: "an older outcome clears a marker", catcher: inRollout("TestOlderOutcomeClearsNoNewerMarker"), file: "internal/core/rollout/case.go",
		old: "if c.Marker != nil && c.Marker.Seq > attempt.Seq {",
		new: "if false {",
	},
	{
		name: "a marker is reused for a second execution", catcher: inRollout("TestEachExecutionGetsItsOwnMarker"), file: "internal/core/rollout/case.go",
		old: "if intent.Marks {",
		new: "if intent.Marks && (c.Marker == nil || c.Marker.Release != intent.Version.Release) {",
	},
	{
		name: "a marker is reused for another release", catcher: simulation, file: "internal/core/rollout/case.go",
		old: "if intent.Marks {",
		new: "if intent.Marks && c.Marker == nil {",
	},
	{
		name: "a fallback passes a marker", catcher: simulation, file: "internal/core/rollout/case.go",
		old: "(r < m.Release || r == c.Good.Release)",
		new: "r < m.Release && r != c.Good.Release",
	},
	{
		name: "a failure from before a retry records and halts", file: "internal/core/rollout/case.go",
		catcher: inRollout("TestFailureFromBeforeARetryCountsForNothingButItsMarker"),
		old:     "c.RetryOverride.Serial > attempt.Serial || ",
		new:     "",
	},
	{
		name: "a failure from before a promotion records and halts", catcher: simulation, file: "internal/core/rollout/case.go",
		old: " || c.AppRollout.promotedSince(attempt.Version.Release, attempt.Serial)",
		new: "",
	},
	{
		name: "no instance goes first", catcher: simulation, file: "internal/core/rollout/cohort.go",
		old: "return trying == 0",
		new: "return trying < 2",
	},
	{
		name: "one too many swaps at once", catcher: simulation, file: "internal/core/rollout/cohort.go",
		old: "swapping < concurrency",
		new: "swapping <= concurrency",
	},
	{
		name: "a release runs after its intent could not be written", catcher: simulation, file: "internal/core/lifecycle/trial.go",
		old: "m.writes.isDone(m.trial.write)",
		new: "m.writes.isDone(m.trial.write) || m.writes.hasFailed(m.trial.write)",
	},
	{
		name: "an intent found at start-up is dropped", catcher: simulation, file: "internal/core/lifecycle/recover.go",
		old: "\tcase oldRemains && ",
		new: "\tcase !oldRemains:\n\t\tm.cancelTrial()\n\tcase oldRemains && ",
	},
	{
		name: "a hold release that was skipped is forgotten", catcher: simulation, file: "internal/core/lifecycle/swap.go",
		old: "m.planOf(b).LastHold > a.Release",
		new: "m.planOf(b).Holds && a.Release != b.Release",
	},
	{
		name: "a hold does not wait for workers and jobs", catcher: simulation, file: "internal/core/lifecycle/swap.go",
		old: " || slices.ContainsFunc(m.AuxLaunches, m.isOld)",
		new: "",
	},
	{
		name: "a release settles at once", catcher: simulation, file: "internal/core/lifecycle/trial.go",
		old: " && m.reached(m.settlesAt())",
		new: "",
	},
	{
		name: "a sleep with a request in flight", catcher: simulation, file: "internal/core/lifecycle/sleep.go",
		old: "if m.Traffic.InFlight > 0 {",
		new: "if m.Traffic.InFlight > 0 && !l.ending.isSleep() {",
	},
	{
		name: "a former server is stopped before it has drained", catcher: simulation, file: "internal/core/lifecycle/former.go",
		old: " && !slices.Contains(m.Busy, l.ID)",
		new: "",
	},
	{
		name: "the gate opens before readiness", catcher: simulation, file: "internal/core/lifecycle/step.go",
		old: "case m.Launch.Stage == Serving:",
		new: "case m.Launch.Stage == Serving || m.Launch.Stage == Starting && m.Launch.spawned:",
	},
	{
		name: "a tick earns idle credit", catcher: simulation, file: "internal/supervise/supervisor/deliver.go",
		old: "gate.Want{Cause:",
		new: "gate.Want{Visit: true, Cause:",
	},
	{
		name: "an exec goes ahead without permission", catcher: simulation, file: "internal/supervise/supervisor/launch.go",
		old: "if !exists || !i.permits(label.ID) {",
		new: "if i.permits(label.ID); !exists {",
	},
	{
		name: "a sleeper with a retry is looked at for ever", catcher: simulation, file: "internal/supervise/supervisor/app.go",
		old: "now.Facts.Retried != before.Facts.Retried",
		new: "now.Config.Offer.Retry != nil",
	},
	{
		name: "a tick that reached no app is dropped", catcher: simulation, file: "internal/supervise/timers/outcome.go",
		old: "t.unreached = result.Outcome == journal.Unreached",
		new: "t.unreached = false",
	},
	{
		name: "a sleeper's good release is pruned", catcher: simulation, file: "internal/server/control/prune.go",
		old: "append(versions, standing.Good, ",
		new: "append(versions, ",
	},
	{
		name: "a node passes on an answer without a lease", catcher: cluster, file: "internal/cluster/ownership/fence.go",
		old: "may || n == 0 {",
		new: "may || n >= 0 {",
	},
	{
		name: "a node takes over an instance that is not fenced", catcher: cluster, file: "internal/cluster/ownership/failover.go",
		old: " || d == nil || !d.Fenced {",
		new: " || d == nil {",
	},
	{
		name: "a node leaves a marker behind in a move", catcher: cluster, file: "internal/cluster/ownership/move.go",
		old: "d := s.describe(r)\n",
		new: "d := s.describe(r)\n\td.Facts.Marker = nil\n",
	},
	{
		name: "a node writes a dossier over one of a later epoch", catcher: cluster, file: "internal/cluster/ownership/dossier.go",
		old: "stored != nil && stored.Epoch > i.Epoch",
		new: "false",
	},
	{
		name: "a node acknowledges a timer that a move leaves behind", catcher: cluster, file: "internal/cluster/ownership/move.go",
		old: "s.packed.Store(r.ID, true)",
		new: "",
	},
	{
		name: "a node keeps a timer to itself while its dossier is fenced", catcher: longCluster, file: "internal/cluster/ownership/witness.go",
		old: "standing, _ := s.node.Supervisor.InstanceRollout(r.ID); !s.keepsDossier(r, standing)",
		new: "!failsOver(r.Release)",
	},
	{
		name: "a node fences a dossier while an unguarded server drains", catcher: longCluster, file: "internal/cluster/ownership/dossier.go",
		old: " && s.guardsAll(r, o.State.Servers())",
		new: "",
	},
	{
		name: "a node leaves the fence without a lease", catcher: longCluster, file: "internal/cluster/ownership/witness.go",
		old: "err == nil && needed && !d.Fenced",
		new: "false",
	},
	{
		name: "a busy instance is evicted", file: "internal/supervise/budget/evict.go",
		catcher: catcher{pkg: "internal/supervise/budget", test: "TestLeastRecentlyUsedGoesAndBusyOnesNever"},
		old:     " && r.Evictable",
		new:     "",
	},
	{
		name: "a napper that is wanted stays frozen", file: "internal/core/lifecycle/nap.go",
		catcher: catcher{pkg: "internal/core/lifecycle", test: "TestWhateverWantsANapperThawsItFirst"},
		old:     "m.do(Thaw{Launches: m.nappers()})",
		new:     "",
	},
	{
		name: "an instance with files overlaps", catcher: simulation, file: "internal/core/lifecycle/swap.go",
		old: "plan.Holds || m.holdsForData(v) || ",
		new: "plan.Holds || ",
	},
	{
		name: "a release executes before the journal says that it may", catcher: simulation, file: "internal/core/lifecycle/trial.go",
		old: "s.wouldMark(id) && !s.writes.isDone(s.trial.prepared)",
		new: "s.wouldMark(id) && s.trial.prepared == 0",
	},
	{
		name: "a release that has had a request is undone", catcher: simulation, file: "internal/core/lifecycle/undo.go",
		old: "u.opened && m.Traffic.Admitted || ",
		new: "",
	},
	{
		name: "a launch sleeps while it works", catcher: simulation, file: "internal/core/lifecycle/work.go",
		old: `case e.Work == "":`,
		new: "case true:",
	},
}
