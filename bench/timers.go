package main

import (
	"context"
	"fmt"
	"time"
)

func timers(ctx context.Context, l *lab, opts options) (report, error) {
	binary, err := l.build(ctx, "bench/internal/httpserver")
	if err != nil {
		return report{}, err
	}
	none, armed := &fleet{size: opts.instances}, &fleet{size: opts.instances}
	if err := none.start(ctx, l, binary, briefSettle); err != nil {
		return report{}, err
	}
	if err := armed.start(ctx, l, binary, briefSettle+yearly(time.Now().AddDate(0, 6, 0))); err != nil {
		return report{}, err
	}
	if err := leaveIdle(ctx, opts.idle, none, armed); err != nil {
		return report{}, err
	}
	return report{
		baseline: "no schedule",
		measures: []measure{
			compare("import", seconds, armed.importTime.Seconds(), none.importTime.Seconds()),
			compare("memory after the import", mebibytes, armed.importedMemory, none.importedMemory).atMostOver(40),
			compare("memory after a restart", mebibytes, armed.restartedMemory, none.restartedMemory).atMostOver(40),
			compare("idle CPU, of a core", percent, armed.idleCPU, none.idleCPU).atMostOver(0.1),
			compare("exec to first response", seconds, armed.restartTime.Seconds(), none.restartTime.Seconds()),
		},
		method: fmt.Sprintf("%d instances, each with one schedule that is due in six months.\n%s", opts.instances, idleMethod(opts)),
	}, armed.checkArmed(ctx)
}

// yearly returns the lines of a manifest with a schedule for the minute of at.
func yearly(at time.Time) string {
	return fmt.Sprintf("[[schedule]]\nname = 'bench'\npath = '/'\ncron = %q\n", at.UTC().Format("4 15 2 1 *"))
}

// checkArmed makes sure that there were timers to measure.
func (f *fleet) checkArmed(ctx context.Context) error {
	last := tenantInstance(f.size)
	list, err := f.api.Timers(ctx, last)
	if err == nil && len(list.Timers) != 1 {
		return fmt.Errorf("%s has %d timers, and should have one", last, len(list.Timers))
	}
	return err
}
