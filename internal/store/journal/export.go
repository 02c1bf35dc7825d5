package journal

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/sqlitedb"
)

// Export is the part of a journal that a node needs to carry on after its disk is lost. It leaves out
// history, and everything that changes with a wake or a sleep. Its JSON is a stored form.
type Export struct {
	// Instances has a zero value for an instance whose records have been deleted.
	Instances   map[name.ID]*InstanceExport
	AppRollouts map[name.App]json.RawMessage
	Settings    *Settings // nil if they have not changed
}

// InstanceExport is one instance's part of an [Export].
type InstanceExport struct {
	Facts    lifecycle.Facts `json:"facts,omitzero"` // as they would be had the node shut down
	Timers   []Timer         `json:"timers,omitempty"`
	Contents Contents        `json:"contents,omitzero"`
	// Instance is empty unless the instance has a [CopyState]. Parked and Copied come from that record too.
	Instance name.Instance `json:"instance,omitzero"`
	Parked   bool          `json:"parked,omitzero"`
	Copied   bool          `json:"copied,omitzero"`
}

// Settings are the node's own records.
type Settings struct {
	Autosleep Autosleep        `json:"autosleep"`
	Users     map[name.App]int `json:"users"`
}

// changes says which records have been written since the last export.
type changes struct {
	notify      func() // nil until [Journal.TrackChanges] is called
	instances   map[name.ID]bool
	appRollouts map[name.App]bool
	settings    bool
}

// TrackChanges prepares the journal for [Journal.Export]. The journal then calls notify,
// which must not block, after each write that may have changed the export.
func (j *Journal) TrackChanges(notify func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.changes = newChanges(notify)
}

func newChanges(notify func()) changes {
	return changes{notify: notify, instances: make(map[name.ID]bool), appRollouts: make(map[name.App]bool)}
}

// note records which records a committed batch has changed. The caller holds the journal's lock.
func (c *changes) note(batch []Entry) {
	if c.notify == nil {
		return
	}
	for _, e := range batch {
		if e.Instance != 0 {
			c.instances[e.Instance] = true
		}
		for _, t := range e.Timers {
			c.instances[t.Instance] = true
		}
		if e.CopyState != nil {
			c.instances[e.CopyState.ID] = true
		}
		if e.Contents != nil {
			c.instances[e.Contents.Instance] = true
		}
		if e.AppRollout != nil {
			c.appRollouts[e.AppRollout.App] = true
		}
	}
	if len(c.instances)+len(c.appRollouts) > 0 {
		c.notify()
	}
}

func (j *Journal) noteSettings() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.changes.notify != nil {
		j.changes.settings = true
		j.changes.notify()
	}
}

// Export returns the whole export if everything is set, and otherwise only what has been written
// since the last call. After an error, the next call must ask for everything.
func (j *Journal) Export(ctx context.Context, everything bool) (Export, error) {
	j.mu.Lock()
	changed := j.changes
	j.changes = newChanges(changed.notify)
	j.mu.Unlock()

	x := exporter{ctx: ctx, everything: everything, changed: changed}
	x.Instances = make(map[name.ID]*InstanceExport)
	x.AppRollouts = make(map[name.App]json.RawMessage)
	err := sqlitedb.Transact(ctx, j.db, true, func(tx *sql.Tx) error {
		x.tx = tx
		return errors.Join(x.readInstances(), x.readAppRollouts())
	})
	if err != nil {
		return Export{}, fmt.Errorf("read the journal: %w", err)
	}
	if everything || changed.settings {
		x.Settings, err = j.settings(ctx)
	}
	return x.Export, err
}

func (j *Journal) settings(ctx context.Context) (*Settings, error) {
	autosleep, err := j.Autosleep(ctx)
	if err != nil {
		return nil, err
	}
	users, err := j.Users(ctx)
	return &Settings{Autosleep: autosleep, Users: users}, err
}

// exporter reads an export within one transaction.
type exporter struct {
	Export
	ctx        context.Context
	tx         *sql.Tx
	everything bool
	changed    changes
}

// each calls use for the rows of a query. Unless everything is being exported,
// it selects only the rows whose column has one of the keys.
func (x *exporter) each(query, column string, keys []string, use func(*sql.Rows) error) error {
	list, err := json.Marshal(keys)
	if err != nil || len(keys) == 0 && !x.everything {
		return err
	}
	var rows *sql.Rows
	if x.everything {
		rows, err = x.tx.QueryContext(x.ctx, query)
	} else {
		rows, err = x.tx.QueryContext(x.ctx, query+" WHERE "+column+" IN (SELECT value FROM json_each(?))", string(list))
	}
	if err != nil {
		return err
	}
	return sqlitedb.Each(rows, func() error { return use(rows) })
}

// instance returns the record to fill for a key of the database.
func (x *exporter) instance(key string) (*InstanceExport, error) {
	id, err := name.ParseID(key)
	if x.Instances[id] == nil {
		x.Instances[id] = new(InstanceExport)
	}
	return x.Instances[id], err
}

func (x *exporter) readInstances() error {
	var ids []string
	for id := range x.changed.instances {
		ids = append(ids, id.String())
		x.Instances[id] = new(InstanceExport)
	}
	return errors.Join(
		x.each("SELECT instance, facts FROM facts", "instance", ids, x.readFacts),
		x.each("SELECT instance, kind, name, spec, path, at, next, sent, last, attempts FROM timers", "instance", ids, x.readTimer),
		x.each("SELECT instance, custody FROM custodies", "instance", ids, x.readCopyState),
		x.each("SELECT instance, contents FROM contents", "instance", ids, x.readContents),
	)
}

func (x *exporter) readFacts(row *sql.Rows) error {
	var key, text string
	if err := row.Scan(&key, &text); err != nil {
		return err
	}
	i, badKey := x.instance(key)
	facts, err := decodeFacts(text)
	i.Facts = facts.Stopped()
	return errors.Join(badKey, err)
}

func (x *exporter) readTimer(row *sql.Rows) error {
	var key string
	var t Timer
	if err := row.Scan(&key, &t.Kind, &t.Name, &t.Spec, &t.Path, &t.At, &t.Next, &t.Sent, &t.Last, &t.Attempts); err != nil {
		return err
	}
	i, err := x.instance(key)
	i.Timers = append(i.Timers, t)
	return err
}

func (x *exporter) readCopyState(row *sql.Rows) error {
	var key string
	var text []byte
	var c CopyState
	if err := row.Scan(&key, &text); err != nil {
		return err
	}
	i, badKey := x.instance(key)
	err := json.Unmarshal(text, &c)
	i.Instance = c.Instance
	i.Parked = c.Parked
	i.Copied = !c.CopiedAt.IsZero()
	return errors.Join(badKey, err)
}

func (x *exporter) readContents(row *sql.Rows) error {
	var key string
	var contents Contents
	if err := row.Scan(&key, &contents); err != nil {
		return err
	}
	i, err := x.instance(key)
	i.Contents = contents
	return err
}

func (x *exporter) readAppRollouts() error {
	var apps []string
	for app := range x.changed.appRollouts {
		apps = append(apps, string(app))
	}
	return x.each("SELECT app, book FROM books", "app", apps, func(row *sql.Rows) error {
		var app name.App
		var text []byte
		err := row.Scan(&app, &text)
		x.AppRollouts[app] = text
		return err
	})
}

// Entry returns an entry that writes the instance's records to another journal.
// The entry has no [CopyState].
func (i *InstanceExport) Entry(id name.ID) Entry {
	e := Entry{Instance: id, Facts: i.Facts, Contents: &ContentsChange{Instance: id, Contents: i.Contents}}
	for _, t := range i.Timers {
		e.Timers = append(e.Timers, TimerChange{Instance: id, Timer: t})
	}
	return e
}

// Import writes entries and settings to a journal that [Create] has just made.
func Import(ctx context.Context, path string, entries []Entry, settings Settings) (err error) {
	j := new(Journal)
	if j.db, err = schema.Open(ctx, path); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, j.db.Close()) }()
	for app, uid := range settings.Users {
		if err := j.AddUser(ctx, app, uid); err != nil {
			return err
		}
	}
	return errors.Join(j.SetAutosleep(ctx, settings.Autosleep), j.commit(ctx, entries))
}
