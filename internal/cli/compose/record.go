package compose

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// RecordVariable is the secret that stores an app's [Record]. Being a secret, it
// changes together with the release, and is deleted with the app.
const RecordVariable = name.ComposeRecord

// Record is what one run of `torpor compose` stores for the next run. Most of it keeps data where it is, whatever else changes.
type Record struct {
	// Project is the app of the project. It is empty in the record of a service that was deployed on its own. Such
	// a service has every volume in its own data, and mounts every path where it is on the machine.
	Project name.App `json:"project,omitempty"`
	// Volumes has the directory of each adopted volume, and "" for each fresh one.
	Volumes map[string]string `json:"volumes,omitempty"`
	// Owners has the app in whose data directory each fresh named volume is.
	Owners map[string]name.App `json:"owners,omitempty"`

	// Variables names a service's secrets that came from the project, and not from `torpor env`.
	Variables []string `json:"variables,omitempty"`
	// Files is a digest of the project's files that a service mounts, so that a change to those restarts it.
	Files string `json:"files,omitempty"`

	// Name is Compose's name for a project, which is part of the engine's name for each volume.
	Name string `json:"name,omitempty"`
	// Services lists a project's apps, including those that have left its file and still exist.
	Services []name.App `json:"services,omitempty"`
	// Adopted has the directory of each volume that a project's services have adopted, by the service's app and the volume's key in Volumes.
	Adopted map[name.App]map[string]string `json:"adopted,omitempty"`
	// Dirs has the path of each of a project's named volumes in its owner's data.
	Dirs map[string]string `json:"dirs,omitempty"`
	// InPlace has the node's path of each bind that is mounted where it is and not shipped, by its path from the project's directory.
	InPlace     map[string]string `json:"in_place,omitempty"`
	IsRemoved   bool              `json:"removed,omitzero"` // only the project's data is left
	Idle        manifest.Duration `json:"idle,omitzero"`
	PublicPorts bool              `json:"public_ports,omitzero"`
}

// ParseRecord is the inverse of [Record.String].
func ParseRecord(text string) (r Record, err error) {
	err = json.Unmarshal([]byte(text), &r)
	return r, err
}

func (r Record) String() string {
	text, _ := json.Marshal(r) // A Record has no value that JSON cannot hold.
	return string(text)
}

// Remains returns what outlasts a project's removal, so that its kept data is found again.
func (r Record) Remains() Record {
	r.IsRemoved = true
	return r
}

// beginRecord carries the project's earlier choices over.
func (pl *planner) beginRecord() {
	pl.record = Record{Project: pl.App(), Name: pl.spec.Name, PublicPorts: pl.earlier.PublicPorts}
	pl.record.Idle = cmp.Or(manifest.Duration(pl.opts.Idle), pl.earlier.Idle)
	if was := pl.earlier.Name; was != "" && was != pl.spec.Name && len(pl.earlier.Dirs)+len(pl.earlier.Adopted) > 0 {
		pl.refuse(Obstacle{Reason: fmt.Sprintf("it was deployed as %s, and as %s its volumes would start empty: give --name %[1]s", was, pl.spec.Name)})
	}
	pl.record.Owners, pl.record.Dirs, pl.record.InPlace = make(map[string]name.App), make(map[string]string), make(map[string]string)
	maps.Copy(pl.record.Dirs, pl.earlier.Dirs)
	maps.Copy(pl.record.InPlace, pl.earlier.InPlace)
	maps.Copy(pl.record.Owners, pl.earlier.Owners)
	if pl.opts.PublicPorts != nil {
		pl.record.PublicPorts = *pl.opts.PublicPorts
	}
	for _, service := range pl.spec.ServiceNames() {
		if earlier, exists := pl.opts.Records[pl.app(service)]; !exists || earlier.Project != "" {
			continue
		}
		for _, v := range pl.spec.Services[service].Volumes {
			if source := filepath.Clean(v.Source); v.Type == "bind" && !slices.Contains(pl.machinePaths, source) {
				pl.record.InPlace[pl.relative(source)] = source
			}
		}
	}
}

// endRecord lists the project's apps, and warns of those that have left its file.
func (pl *planner) endRecord() {
	pl.record.Adopted = make(map[name.App]map[string]string)
	for _, app := range pl.plan.Apps {
		pl.record.Services = append(pl.record.Services, app.Name)
		adopted := maps.Clone(pl.services[app.Service].after.Volumes)
		maps.DeleteFunc(adopted, func(_, dir string) bool { return dir == "" })
		if len(adopted) > 0 {
			pl.record.Adopted[app.Name] = adopted
		}
	}
	for _, app := range pl.earlier.Services {
		if _, exists := pl.opts.Records[app]; exists && !slices.Contains(pl.record.Services, app) {
			pl.record.Services = slices.Insert(pl.record.Services, 0, app)
			pl.warnf("%s is no longer in the project, and will not start again: `torpor app rm %[1]s` removes it", app)
		}
	}
}

// relative returns a path as it is from the project's directory, which may be elsewhere on each machine.
func (p *Project) relative(path string) string {
	relative, _ := filepath.Rel(p.spec.WorkingDir, path) // Both are absolute.
	return relative
}
