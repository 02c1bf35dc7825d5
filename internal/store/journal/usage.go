package journal

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/usage"
	"github.com/torpor-host/torpor/internal/sys/sqlitedb"
)

// Usage is kept by the minute at first, and then by the hour and by the day, in UTC.
const (
	keptFinest = 48 * time.Hour
	keptHourly = 93 * 24 * time.Hour
	keptUsage  = 400 * 24 * time.Hour
)

// Usage is what an instance has used in the minute, hour or day that begins at a time. Writing one adds to that period.
type Usage struct {
	At       time.Time     `json:"at"`
	Instance name.Instance `json:"instance"`
	usage.Use
	// Origin is zero for this node's own figures, and otherwise the node that they were taken over from.
	Origin name.ID `json:"-"`
}

const (
	sumOfUse = "sum(requests), sum(bytes_in), sum(bytes_out), sum(awake), sum(cpu), sum(memory)"
	addToUse = ` ON CONFLICT DO UPDATE SET requests = requests + excluded.requests, bytes_in = bytes_in + excluded.bytes_in,
		bytes_out = bytes_out + excluded.bytes_out, awake = awake + excluded.awake, cpu = cpu + excluded.cpu, memory = memory + excluded.memory`
	// ofApp selects the rows of the app ?1, or all rows if that is empty.
	ofApp = "(?1 = '' OR instance = ?1 OR substr(instance, 1, length(?1) + 1) = ?1 || '/')"
	// notFrom leaves out the rows that were taken over from the nodes in the JSON array ?4.
	notFrom = "origin NOT IN (SELECT value FROM json_each(?4))"
)

// AddUsage writes usage and sizes at once. They do not wait in the queue, where a failure to write them
// would keep instances awake and make a restart count as a crash.
func (j *Journal) AddUsage(ctx context.Context, used []Usage, sizes []Size) error {
	if len(used)+len(sizes) == 0 {
		return nil
	}
	return j.change(ctx, func(w *writer) {
		w.putUsage(used)
		w.putSizes(sizes)
	})
}

func (w *writer) putUsage(all []Usage) {
	for _, u := range all {
		w.exec("INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"+addToUse,
			u.At.Unix(), u.Instance, u.Origin.String(), u.Requests, u.BytesIn, u.BytesOut, u.Awake.Microseconds(), u.CPU.Microseconds(), u.Memory)
		if u.Awake > 0 && u.Origin == 0 {
			w.markUnmeasured(u.Instance)
		}
	}
}

// Period selects usage. A stored minute, hour or day counts if it begins in the period.
type Period struct {
	App   name.App  `json:"app,omitzero"` // empty for all
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// Members are the nodes that report their own figures, so that any taken over from them do not count.
	Members []name.ID `json:"members"`
}

func (j *Journal) queryUsage(ctx context.Context, p Period, groups string, each func(Usage)) error {
	members, err := json.Marshal(append([]name.ID{}, p.Members...))
	if err != nil {
		return err
	}
	rows, err := j.db.QueryContext(ctx, "SELECT min(at), instance, "+sumOfUse+" FROM usage WHERE at >= ?2 AND at < ?3 AND "+ofApp+" AND "+notFrom+" GROUP BY "+groups,
		p.App, p.Since.Unix(), p.Until.Unix(), string(members))
	if err == nil {
		err = sqlitedb.Each(rows, func() error {
			var u Usage
			var at, awake, cpu int64
			err := rows.Scan(&at, &u.Instance, &u.Requests, &u.BytesIn, &u.BytesOut, &awake, &cpu, &u.Memory)
			u.At = time.Unix(at, 0).UTC()
			u.Awake = time.Duration(awake) * time.Microsecond
			u.CPU = time.Duration(cpu) * time.Microsecond
			each(u)
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("read the journal: %w", err)
	}
	return nil
}

// UseIn returns each instance's use in a period.
func (j *Journal) UseIn(ctx context.Context, p Period) (map[name.Instance]usage.Use, error) {
	all := make(map[name.Instance]usage.Use)
	return all, j.queryUsage(ctx, p, "instance", func(u Usage) { all[u.Instance] = u.Use })
}

// UsageIn returns the stored minutes, hours and days of a period.
func (j *Journal) UsageIn(ctx context.Context, p Period) (all []Usage, _ error) {
	err := j.queryUsage(ctx, p, "at, instance", func(u Usage) { all = append(all, u) })
	return all, err
}

// FirstUsage returns when the oldest usage begins, or now if there is none.
func (j *Journal) FirstUsage(ctx context.Context) (time.Time, error) {
	var at int64
	if err := j.db.QueryRowContext(ctx, "SELECT coalesce(min(at), ?) FROM usage", time.Now().Unix()).Scan(&at); err != nil {
		return time.Time{}, fmt.Errorf("read the journal: %w", err)
	}
	return time.Unix(at, 0), nil
}

// ForgetUsageFrom deletes the figures that were taken over from a node.
func (j *Journal) ForgetUsageFrom(ctx context.Context, origin name.ID) error {
	return j.change(ctx, func(w *writer) { w.exec("DELETE FROM usage WHERE origin = ?", origin.String()) })
}

// ThinUsage merges old minutes into hours and old hours into days, and deletes the usage and sizes that are older still.
func (j *Journal) ThinUsage(ctx context.Context, now time.Time) error {
	return j.change(ctx, func(w *writer) {
		for _, step := range []struct{ into, after time.Duration }{{time.Hour, keptFinest}, {24 * time.Hour, keptHourly}} {
			seconds, before := int64(step.into.Seconds()), now.Add(-step.after).Truncate(step.into).Unix()
			finer := fmt.Sprintf("FROM usage WHERE at %% %d != 0 AND at < ?", seconds) // The partial indexes have this condition.
			w.exec(fmt.Sprintf("INSERT INTO usage SELECT at / %d * %[1]d, instance, origin, %s %s GROUP BY 1, 2, 3%s", seconds, sumOfUse, finer, addToUse), before)
			w.exec("DELETE "+finer, before)
			w.exec(`DELETE FROM sizes AS s WHERE at < ?1 AND EXISTS
				(SELECT 1 FROM sizes WHERE instance = s.instance AND at > s.at AND at < (s.at / ?2 + 1) * ?2)`, before, seconds)
		}
		w.exec("DELETE FROM usage WHERE at < ?", now.Add(-keptUsage).Unix())
		w.exec("DELETE FROM sizes WHERE at < ?", now.Add(-keptUsage).Unix())
	})
}
