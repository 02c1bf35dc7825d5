package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/torpor-host/torpor/internal/core/name"
)

const idleApps = 10

func idle(ctx context.Context, l *lab, opts options) (report, error) {
	binary, err := l.build(ctx, "bench/internal/httpserver")
	if err != nil {
		return report{}, err
	}
	var empty, used fleet
	for _, f := range []*fleet{&empty, &used} {
		if f.node, err = l.startEmptyNode(ctx); err != nil {
			return report{}, err
		}
	}
	for number := range idleApps {
		as := name.App(fmt.Sprint("app-", number))
		if err := used.deploy(as, binary, briefSettle); err != nil {
			return report{}, err
		}
		if _, err := timeWake(ctx, used.node, as.Default()); err != nil {
			return report{}, err
		}
	}
	if err := leaveIdle(ctx, opts.idle, &empty, &used); err != nil {
		return report{}, err
	}
	memory, err := anonymousMiB(used.PID())
	least, failure := anonymousMiB(empty.PID())
	return report{
		baseline: "no apps",
		measures: []measure{
			compare("memory", mebibytes, memory, least).atMost(20),
			compare("CPU, of a core", percent, used.idleCPU, empty.idleCPU).under(0.1),
		},
		method: fmt.Sprintf("%d apps, each deployed, visited and put to sleep by this same process. %s", idleApps, idleMethod(opts)),
	}, errors.Join(err, failure)
}
