package main

func init() { mutants = append(mutants, trustMutants...) }

// trustMutants break the checks that keep a worker, or a removed node, from being trusted.
var trustMutants = []mutant{
	{
		name: "a signature by any key counts", file: "internal/store/catalog/cached/verify.go",
		catcher: catcher{pkg: "internal/store/catalog/cached", test: "TestWhatNoSigningNodeWroteIsIgnoredAndUndone"},
		old:     "case !isGenuine:\n\t\tf.ignore(changes, \"no trusted key signed it\")",
		new:     "case theirs == nil:\n\t\tf.ignore(changes, \"no trusted key signed it\")",
	},
	{
		name: "an earlier signed catalog is not recognised", file: "internal/store/catalog/cached/verify.go",
		catcher: catcher{pkg: "internal/store/catalog/cached", test: "TestWhatNoSigningNodeWroteIsIgnoredAndUndone"},
		old:     "case f.ours.includes(theirs):",
		new:     "case false:",
	},
	{
		name: "a forked catalog is taken", file: "internal/store/catalog/cached/verify.go",
		catcher: catcher{pkg: "internal/store/catalog/cached", test: "TestForkedHistoryIsRefused"},
		old:     "case !theirs.includes(f.ours):",
		new:     "case false:",
	},
	{
		name: "a signature covers no record", file: "internal/store/catalog/cached/verify.go",
		catcher: catcher{pkg: "internal/store/catalog/cached", test: "TestNodeThatWasAwayWaitsForARepairOfWhatItCannotVerify"},
		old:     "if d != theirs.Digest {",
		new:     "if d != theirs.Digest && false {",
	},
	{
		name: "a replaced root key still signs", file: "internal/store/catalog/cached/verify.go",
		catcher: catcher{pkg: "internal/store/catalog/cached", test: "TestReplacedKeySignsNothingMore"},
		old:     "if isKnown(key) {",
		new:     "if isKnown(key) || s.Root.Trusts(key) {",
	},
	{
		name: "a root key needs no endorsement", file: "internal/store/keys/handover.go",
		catcher: catcher{pkg: "internal/store/keys", test: "TestChainLeadsOnlyFromEarlierKeysAndOnlyIfEndorsed"},
		old:     " || !ed25519.Verify(chain[n-1].Key, endorsementOf(link.Key), link.Signature)",
		new:     "",
	},
	{
		name: "a worker changes another node's instance", file: "internal/store/catalog/proposal.go",
		catcher: catcher{pkg: "internal/store/catalog", test: "TestWorkerMayNotProposeMoreThanItsOwn"},
		old:     "exists && found.Node == r.worker.ID",
		new:     "exists",
	},
	{
		name: "a worker retries unasked", file: "internal/store/catalog/proposal.go",
		catcher: catcher{pkg: "internal/store/catalog", test: "TestWorkerMayNotProposeMoreThanItsOwn"},
		old:     " || !r.IsOrdered(n)",
		new:     "",
	},
	{
		name: "a worker reads every shared scope of its apps", file: "internal/store/catalog/readers.go",
		catcher: catcher{pkg: "internal/store/catalog", test: "TestWorkerOpensOnlyWhatItsInstancesRunWith"},
		old:     " && (!scope.IsShared() || i.SharedScope() == scope)",
		new:     "",
	},
	{
		name: "a worker makes any call", file: "internal/cluster/rpc/callers.go",
		catcher: catcher{pkg: "internal/cluster/rpc", test: "TestWorkerMayMakeOnlyTheCallsThatAreMeantForIt"},
		old:     "caller == 0 || !n.forWorkers",
		new:     "caller == 0 && !n.forWorkers",
	},
	{
		name: "a proxy drops the caller's name", file: "internal/cluster/rpc/callers.go",
		catcher: catcher{pkg: "internal/cluster/rpc", test: "TestWorkerMayMakeOnlyTheCallsThatAreMeantForIt"},
		old:     "r.Header.Del(\"Connection\")",
		new:     "r.Header.Del(\"\")",
	},
	{
		name: "an unsigned transfer record counts", file: "internal/cluster/ownership/record.go",
		catcher: catcher{pkg: "internal/cluster/ownership", test: "TestWhatAWorkerCanCauseInEtcdDoesNotGiveItAnInstance"},
		old:     "if unsigned && s.hasWorkers() {",
		new:     "if false {",
	},
	{
		name: "a worker takes over from a node that answers", file: "internal/cluster/ownership/workers.go",
		catcher: catcher{pkg: "internal/cluster/ownership", test: "TestWhatAWorkerCanCauseInEtcdDoesNotGiveItAnInstance"},
		old:     "|| answers && s",
		new:     "|| false && answers && s",
	},
}
