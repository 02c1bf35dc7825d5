package timers_test

import (
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestMissedOccurrencesBecomeOneTick(t *testing.T) {
	withNode(t, func(_ *testing.T, n *node) {
		n.deploy(hourly)
		n.restartAfter(5*time.Hour + 30*time.Minute)
		n.runUntil(6 * time.Hour)
		n.expect("1:00 #1 at 5:30", "6:00 #1 at 6:00")
	})
}

func TestRestartDoesNotRepeatADailyJob(t *testing.T) {
	withNode(t, func(_ *testing.T, n *node) {
		n.deploy("cron = '30 2 * * *'")
		n.runUntil(150 * time.Minute)
		n.restartAfter(0)
		n.restartAfter(time.Second)
		n.runUntil(2 * day)
		n.expect("2:30 #1 at 2:30", "26:30 #1 at 26:30")
	})
}

func TestClockJumpingForwardLosesNoTick(t *testing.T) {
	withNode(t, func(_ *testing.T, n *node) {
		n.deploy(hourly)
		n.runUntil(30 * time.Minute)
		n.jump(3 * time.Hour)
		n.runUntil(time.Hour)
		n.expect("1:00 #1 at 0:30:10", "4:00 #1 at 1:00")
	})
}

func TestClockJumpingBackRepeatsNoTick(t *testing.T) {
	withNode(t, func(_ *testing.T, n *node) {
		n.deploy(hourly)
		n.runUntil(150 * time.Minute)
		n.jump(-2 * time.Hour)
		n.runUntil(3 * time.Hour)
		n.restartAfter(0)
		n.runUntil(5 * time.Hour)
		n.expect("1:00 #1 at 1:00", "2:00 #1 at 2:00", "3:00 #1 at 5:00")
	})
}

func TestClockJumpingBackDoesNotDelayARetry(t *testing.T) {
	withNode(t, func(t *testing.T, n *node) {
		check.OK(t, n.setOnce("remind", time.Hour))
		n.answerWith(journal.Failed, 0)
		n.runUntil(time.Hour)
		n.jump(-day)
		n.runUntil(time.Hour + 2*time.Minute)
		n.expect("1:00 #1 at 1:00", "1:00 #2 at 1:01:10")
	})
}

func TestScheduleGoesOnOnceAFastClockIsCorrected(t *testing.T) {
	for when, tickTakes := range map[string]time.Duration{"after the tick": 0, "during the tick": 5 * time.Minute} {
		t.Run(when, func(t *testing.T) {
			withNode(t, func(t *testing.T, n *node) {
				n.deploy(hourly)
				check.OK(t, n.setOnce("far-off", 100*day)) // With a timer armed, the clock is watched throughout.
				n.answerWith(journal.Done, tickTakes)
				n.runUntil(30 * time.Minute)
				n.jump(30 * day)
				n.runUntil(31 * time.Minute)
				n.jump(-30 * day)
				n.runUntil(3 * time.Hour)
				n.expect("1:00 #1 at 0:30:10", "2:00 #1 at 2:00", "3:00 #1 at 3:00")
			})
		})
	}
}

func TestTickUnderAFastClockDoesNotSilenceTheSchedule(t *testing.T) {
	withNode(t, func(_ *testing.T, n *node) {
		n.deploy(hourly)
		n.runUntil(30 * time.Minute)
		n.jump(30 * day)
		n.runUntil(90 * time.Minute)
		n.jump(-30 * day)
		n.runUntil(2 * time.Hour)
		n.expect("1:00 #1 at 0:30:10", "721:00 #1 at 1:00", "2:00 #1 at 2:00")
	})
}
