package main

// inRollout names a test in package rollout. It is for a guard that the simulation of a whole
// node seldom or never reaches, because other guards come first.
func inRollout(test string) catcher { return catcher{pkg: "internal/core/rollout", test: test} }

// inDeploy names a test in package deploy, for a guard that needs real data or a particular history.
func inDeploy(test string) catcher { return catcher{pkg: "internal/server/control/deploy", test: test} }

var mutants = []mutant{
	{
		name: "a marker lifts a halt", catcher: simulation, file: "internal/core/rollout/decision.go",
		old: "if d.Good.Release == 0 || run != nil",
		new: "if d.Good.Release == 0 || d.Marker != nil || run != nil",
	},
	{
		name: "an older outcome clears a marker", catcher: inRollout("TestOlderOutcomeClearsNoNewerMarker"), file: "internal/core/rollout/decision.go",
		old: "if d.Marker != nil && d.Marker.Seq > run.Seq {",
		new: "if false {",
	},
	{
		name: "a marker is reused for a second execution", catcher: inRollout("TestEachExecutionGetsItsOwnMarker"), file: "internal/core/rollout/decision.go",
		old: "if run.Marks {",
		new: "if run.Marks && (d.Marker == nil || d.Marker.Release != run.Version.Release) {",
	},
	{
		name: "a marker is reused for another release", catcher: simulation, file: "internal/core/rollout/decision.go",
		old: "if run.Marks {",
		new: "if run.Marks && d.Marker == nil {",
	},
	{
		name: "a fallback passes a marker", catcher: simulation, file: "internal/core/rollout/decision.go",
		old: "(r < m.Release || r == d.Good.Release)",
		new: "r < m.Release && r != d.Good.Release",
	},
	{
		name: "a failure from before a retry records and halts", file: "internal/core/rollout/decision.go",
		catcher: inRollout("TestFailureFromBeforeARetryCountsForNothingButItsMarker"),
		old:     "d.RetryOverride.Serial > run.Serial || ",
		new:     "",
	},
	{
		name: "a failure from before a promotion records and halts", catcher: simulation, file: "internal/core/rollout/decision.go",
		old: " || d.AppRollout.promotedSince(run.Version.Release, run.Serial)",
		new: "",
	},
	{
		name: "a pin is ignored", file: "internal/core/rollout/pin.go",
		catcher: simulation,
		old:     "pin := d.Pin(); pin.IsApart()",
		new:     "pin := d.Pin(); pin.IsApart() && d.Marker != nil",
	},
	{
		name: "a pin comes back with its channel's release", file: "internal/core/rollout/pin.go",
		catcher: inRollout("TestPinLastsOnlyWhileTheChannelKeepsItsRelease"),
		old:     " || retry.Pin.Serial < pointer.FirstSerial()",
		new:     "",
	},
	{
		name: "a pin is replayed", file: "internal/core/rollout/pin.go",
		catcher: inRollout("TestReplayedPinIsIgnored"),
		old:     " || retry.Serial < d.Retried",
		new:     "",
	},
	{
		name: "a pinned release is pruned", file: "internal/server/control/releases/prune.go",
		catcher: inDeploy("TestPinKeepsItsReleaseAndItsSchedules"),
		old:     "versions = append(versions, decision.Offered())",
		new:     "_ = decision",
	},
	{
		name: "a forced rollback lifts every marker", file: "internal/server/control/deploy/promote.go",
		catcher: simulation,
		old:     "req.force && len(followers) == 1",
		new:     "req.force",
	},
	{
		name: "an instance with no snapshot follows a restore", file: "internal/server/control/deploy/leftbehind.go",
		catcher: inDeploy("TestSignUpSinceTheDeployStaysWhileTheOthersAreRestored"),
		old:     "case !req.rollback:",
		new:     "case !req.rollback || req.unrestored != nil:",
	},
	{
		name: "a pinned release that fails is halted for all", file: "internal/core/rollout/decision.go",
		catcher: inDeploy("TestPinnedReleaseThatFailsOnOneTenantIsNotHaltedForTheOthers"),
		old:     "pin.IsApart() && pin.Release == run.Version.Release",
		new:     "pin.IsApart() && pin.Release == 0",
	},
	{
		name: "a sign-up replaces a tenant", file: "internal/server/api/handlers.go",
		catcher: catcher{pkg: "internal/server/control/instances", test: "TestCreateOnlyLeavesATakenNameAsItIs"},
		old:     "return types.CreateOnly, nil",
		new:     "return types.CreateOrChange, nil",
	},
	{
		name: "one failure too many is tolerated", file: "internal/core/rollout/decision.go",
		catcher: simulation,
		old:     "< tolerance:",
		new:     "<= tolerance:",
	},
	{
		name: "a count from before a retry halts the rollout", file: "internal/core/rollout/appstate.go",
		catcher: inRollout("TestLateCountHaltsARolloutUnlessItHasBeenRetried"),
		old:     " || now.ID != tolerated.ID",
		new:     "",
	},
	{
		name: "a tolerated failure is tried again", file: "internal/core/rollout/appstate.go",
		catcher: simulation,
		old:     "at := s.indexOf(part, instance)",
		new:     "at := -1",
	},
	{
		name: "an eager deploy goes on past a halt", file: "internal/core/lifecycle/firstrun.go",
		catcher: inDeploy("TestEagerDeployStopsAtAHalt"),
		old:     " && app.HaltOf(pointer.Release) == nil",
		new:     "",
	},
	{
		name: "a rehearsal runs beside a database server", file: "internal/server/control/deploy/rehearse.go",
		catcher: inDeploy("TestRehearsalIsRefusedWhereTheDataCannotBeCopied"),
		old:     "MatchString); at >= 0",
		new:     "MatchString); at >= len(variables)",
	},
	{
		name: "a tenant claims a later tenant's host", file: "internal/server/control/instances/hosts.go",
		catcher: catcher{pkg: "internal/server/control/instances", test: "TestTenantCannotClaimWhatAnAppKeepsForLaterTenants"},
		old:     "i.Name.IsDefault() || owner == i.Name",
		new:     "!i.OwnsChannel() || owner == i.Name",
	},
	{
		name: "no instance goes first", catcher: simulation, file: "internal/core/rollout/queue.go",
		old: "return trying == 0",
		new: "return trying < 2",
	},
	{
		name: "one too many swaps at once", catcher: simulation, file: "internal/core/rollout/queue.go",
		old: "swapping < concurrency",
		new: "swapping <= concurrency",
	},
	{
		name: "a release runs after its first run could not be recorded", catcher: simulation, file: "internal/core/lifecycle/firstrun.go",
		old: "m.writes.isDone(m.firstRun.write)",
		new: "m.writes.isDone(m.firstRun.write) || m.writes.hasFailed(m.firstRun.write)",
	},
	{
		name: "a first run found at start-up is dropped", catcher: simulation, file: "internal/core/lifecycle/recover.go",
		old: "\tcase oldRemains && ",
		new: "\tcase !oldRemains:\n\t\tm.cancelFirstRun()\n\tcase oldRemains && ",
	},
	{
		name: "a hold release that was skipped is forgotten", catcher: simulation, file: "internal/core/lifecycle/swap.go",
		old: "m.planOf(b).LastHold > a.Release",
		new: "m.planOf(b).Holds && a.Release != b.Release",
	},
	{
		name: "a hold does not wait for workers and jobs", catcher: simulation, file: "internal/core/lifecycle/swap.go",
		old: " || slices.ContainsFunc(m.AuxLaunches, m.blocksHold)",
		new: "",
	},
	{
		name: "a release settles at once", catcher: simulation, file: "internal/core/lifecycle/firstrun.go",
		old: " && m.reached(m.settlesAt())",
		new: "",
	},
	{
		name: "a sleep with a request in flight", catcher: simulation, file: "internal/core/lifecycle/sleep.go",
		old: "if open := m.Traffic.InFlight + m.Traffic.Kept; open > 0 {",
		new: "if open := m.Traffic.InFlight + m.Traffic.Kept; open > 0 && !l.stop.cause.isSleep() {",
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
		name: "a tick earns idle credit", catcher: simulation, file: "internal/supervise/supervisor/tick.go",
		old: "gate.Want{Cause:",
		new: "gate.Want{Visit: true, Cause:",
	},
	{
		name: "an exec goes ahead without permission", catcher: simulation, file: "internal/supervise/supervisor/launch.go",
		old: "if !exists || !i.permits(label.ID) {",
		new: "if i.permits(label.ID); !exists {",
	},
	{
		name: "a sleeping instance with a retry is stepped for ever", catcher: simulation, file: "internal/supervise/supervisor/app.go",
		old: "now.Facts.Retried != before.Facts.Retried",
		new: "now.Config.Offer.Retry != nil",
	},
	{
		name: "a tick that reached no app is dropped", catcher: simulation, file: "internal/supervise/timers/outcome.go",
		old: "t.unreached = result.Outcome == journal.Unreached",
		new: "t.unreached = false",
	},
	{
		name: "a sleeping instance's good release is pruned", catcher: simulation, file: "internal/server/control/releases/prune.go",
		old: "append(versions, state.Good, ",
		new: "append(versions, ",
	},
	{
		name: "a node passes on an answer without a lease", catcher: cluster, file: "internal/cluster/ownership/fence.go",
		old: "may || !isAnswer {",
		new: "may || !isAnswer || n >= 0 {",
	},
	{
		name: "a node takes over an instance that is not fenced", catcher: cluster, file: "internal/cluster/ownership/failover.go",
		old: " || record == nil || !record.Fenced {",
		new: " || record == nil {",
	},
	{
		name: "a node leaves a marker behind in a move", catcher: cluster, file: "internal/cluster/ownership/move.go",
		old: "record := s.describe(r)\n",
		new: "record := s.describe(r)\n\trecord.Facts.Marker = nil\n",
	},
	{
		name: "a node writes a transfer record over one of a later epoch", catcher: cluster, file: "internal/cluster/ownership/record.go",
		old: "stored != nil && stored.Epoch > i.Epoch",
		new: "false",
	},
	{
		name: "a node acknowledges a timer that a move leaves behind", catcher: longCluster, file: "internal/cluster/ownership/move.go",
		old: "s.packed.Store(r.ID, true)",
		new: "",
	},
	{
		name: "a node keeps a timer to itself while its transfer record is fenced", catcher: longCluster, file: "internal/cluster/ownership/mirror.go",
		old: "state, _ := s.cfg.Node().Supervisor.InstanceRollout(r.ID); !s.keepsRecord(r, state)",
		new: "!failsOver(r.Release)",
	},
	{
		name: "a node fences a transfer record while an unguarded server drains", catcher: longCluster, file: "internal/cluster/ownership/record.go",
		old: " && s.guardsAll(r, o.State.Servers())",
		new: "",
	},
	{
		name: "a node leaves the fence without a lease", catcher: longCluster, file: "internal/cluster/ownership/mirror.go",
		old: "err == nil && needed && !record.Fenced",
		new: "false",
	},
	{
		name: "a response does not wait for the bucket", catcher: cluster, file: "internal/supervise/launcher/durable.go",
		old: "if !c.barrier.IsClear() {",
		new: "if false {",
	},
	{
		name: "a round covers the writes that were made while it uploaded", file: "internal/data/walstream/round.go",
		catcher: catcher{pkg: "internal/data/walstream", test: "TestWritersWhoWaitTogetherShareAnUpload"},
		old:     "l.report(m)\n",
		new:     "l.report(m)\n\tc.sending.Store(l.session.watch.Version())\n",
	},
	{
		name: "a node goes on from a disk that has lost power", catcher: longCluster, file: "internal/data/datadir/compare.go",
		old: "err == nil && !outlived",
		new: "false",
	},
	{
		name: "a node takes over as soon as etcd revokes a lease", catcher: cluster, file: "internal/cluster/membership/liveness.go",
		old: " && !time.Now().Before(o.lostAt)",
		new: "",
	},
	{
		name: "a node stays armed while its copy is far behind", catcher: cluster, file: "internal/cluster/ownership/mirror.go",
		old: "guarded && !behind",
		new: "guarded",
	},
	{
		name: "handed-over data replaces newer writes", catcher: cluster, file: "internal/data/datadir/handback.go",
		old: "c.ArrivedAs == uint64(walstream.FingerprintOf(rs.dir(r.Instance), snapshot.MaxFiles))",
		new: "walstream.FingerprintOf(rs.dir(r.Instance), snapshot.MaxFiles) != 0",
	},
	{
		name: "data is handed over in a later epoch", file: "internal/data/datadir/handback.go",
		catcher: catcher{pkg: "internal/data/datadir", test: "TestOfferIsRefusedIfTheInstanceHasLeftAndComeBackMeanwhile"},
		old:     " || c.Epoch != r.Epoch",
		new:     "",
	},
	{
		name: "an instance leaves while its data is locked", file: "internal/supervise/supervisor/order.go",
		catcher: catcher{pkg: "internal/supervise/supervisor", test: "TestRemovalWaitsForTheDataLockWhoseHolderCanThenReplaceNothing"},
		old:     "return i.awaitUnlock(ctx)",
		new:     "return nil",
	},
	{
		name: "a node deletes chunks that the next owner may need", file: "internal/data/datadir/fence.go",
		catcher: catcher{pkg: "internal/data/datadir", test: "TestChunksAreDeletedOnlyWhileNoOtherNodeCanNeedThem"},
		old:     "if !snapshot.IsChunk(key) {",
		new:     "if snapshot.IsChunk(key) {",
	},
	{
		name: "copies of set-aside data share chunks", file: "internal/data/snapshot/object.go",
		catcher: catcher{pkg: "internal/data/snapshot", test: "TestSweepSparesAnAsideCopyThatAnotherNodeAddsMeanwhile"},
		old:     `c.asideDir() + c.ID.String() + "-" + hash`,
		new:     "chunkKey(hash)",
	},
	{
		name: "a first run goes on with data that has lost its migration", file: "internal/core/lifecycle/replace.go",
		catcher: catcher{pkg: "internal/core/lifecycle", test: "TestFirstRunBeginsAgainOnlyIfTheRestoredDataLacksItsMigration"},
		old:     "m.cancelFirstRun()",
		new:     "",
	},
	{
		name: "set-aside data is deleted on the journal's word alone", file: "internal/data/datadir/aside.go",
		catcher: catcher{pkg: "internal/data/datadir", test: "TestDirectoryIsNotDeletedIfACrashKeptItsLastWakeOutOfTheJournal"},
		old:     "mayHaveChanged(dir, c.IdleFrom)",
		new:     "false",
	},
	{
		name: "a busy instance is evicted", file: "internal/supervise/budget/evict.go",
		catcher: catcher{pkg: "internal/supervise/budget", test: "TestLeastRecentlyUsedGoesAndBusyOnesNever"},
		old:     "return r.Evictable && !r.CanHibernate",
		new:     "return !r.CanHibernate",
	},
	{
		name: "a napping instance that is wanted stays frozen", file: "internal/core/lifecycle/nap.go",
		catcher: catcher{pkg: "internal/core/lifecycle", test: "TestWhateverWantsANapperThawsItFirst"},
		old:     "m.do(SetRest{Launches: m.serverAndWorkers(), Rest: Running})",
		new:     "",
	},
	{
		name: "a message on a kept stream leaves its instance frozen", file: "internal/core/lifecycle/nap.go",
		catcher: catcher{pkg: "internal/core/lifecycle", test: "TestKeptStreamAllowsHibernationButNoSleepAndItsTrafficResumes"},
		old:     "case !m.Traffic.LastVisit.Equal(m.Launch.nap.lastVisit):",
		new:     "case false:",
	},
	{
		name: "a catch-up ends with no measurement", file: "internal/core/lifecycle/nap.go",
		catcher: catcher{pkg: "internal/core/lifecycle", test: "TestCatchUpIsSilentUnlessItFindsWork"},
		old:     " && m.isQuietAt(m.Now) {",
		new:     " {",
	},
	{
		name: "a shutdown leaves hibernators no grace", file: "internal/core/lifecycle/hibernate.go",
		catcher: catcher{pkg: "internal/core/lifecycle", test: "TestShutdownStopsHibernatorsInTurnOnlyWhileThatLeavesThemTheirGrace"},
		old:     "why == ByShutdown && !m.reached(nap.turnsEndAt)",
		new:     "why == ByShutdown",
	},
	{
		name: "a crowded instance sleeps in its warm period", file: "internal/core/lifecycle/awake.go",
		catcher: catcher{pkg: "internal/core/lifecycle", test: "TestCrowdedInstanceHibernatesThroughAWarmPeriodAndDoesNotSleep"},
		old:     "in.Now.Before(in.Timers.WarmUntil) && !s.isEvicted(in)",
		new:     "in.Now.Before(in.Timers.WarmUntil) && !s.isEvicted(in) && !s.isCrowded(in)",
	},
	{
		name: "a restart of the node resumes a hibernator with a stream", file: "internal/core/gate/pass.go",
		catcher: catcher{pkg: "internal/ingress/edge", test: "TestKeptStreamThatTheEdgeEndsIsNoVisit"},
		old:     "p.visit = false",
		new:     "",
	},
	{
		name: "an adopted hibernator that may not go on stays frozen", file: "internal/core/lifecycle/recover.go",
		catcher: catcher{pkg: "internal/core/lifecycle", test: "TestAdoptedHibernatorThatMustStopIsThawedFirst"},
		old:     "if len(thawed) > 0 {",
		new:     "if len(thawed) < 0 {",
	},
	{
		name: "an instance with files overlaps", catcher: simulation, file: "internal/core/lifecycle/swap.go",
		old: "plan.Holds || m.holdsForData(v) || ",
		new: "plan.Holds || ",
	},
	{
		name: "a file that was just written is missed", file: "internal/supervise/supervisor/plan.go",
		catcher: catcher{pkg: "internal/supervise/supervisor", test: "TestFileThatWasJustWrittenRulesOutAnOverlap"},
		old:     "s.cfg.Data.FindData",
		new:     "s.cfg.Data.HasData",
	},
	{
		name: "a release executes before the journal says that it may", catcher: simulation, file: "internal/core/lifecycle/firstrun.go",
		old: "s.wouldMark(id) && !s.writes.isDone(s.firstRun.prepared)",
		new: "s.wouldMark(id) && s.firstRun.prepared == 0",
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
