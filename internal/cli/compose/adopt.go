package compose

import (
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// Choice says what to do with volumes that already exist in the Docker engine.
type Choice int

// These are the choices. With Unchosen, an existing volume is an error.
const (
	Unchosen Choice = iota
	Adopt
	Fresh
)

// Volume is a volume in the Docker engine.
type Volume struct {
	Name   string
	Dir    string // Dir is empty unless the volume is a plain directory on this machine.
	UsedBy string // UsedBy names a running container that mounts the volume, if there is one.
	// Service and Target say where an anonymous volume was mounted.
	Service, Target string
}

// adopted returns the directory of the Docker volume that the app is to use, or "" for fresh
// data. key is the volume's name or, for an anonymous volume, its target. A choice from an
// earlier run is kept, so an app never switches to other data unasked.
func (c *conversion) adopted(key string) (dir string, err error) {
	var v Volume
	i := slices.IndexFunc(c.opts.Volumes, func(v Volume) bool {
		return v.Name == key || v.Service == c.service.Name && v.Target == key
	})
	if i >= 0 {
		v = c.opts.Volumes[i]
	}
	dir, settled := c.earlier.Volumes[key]
	const toSwitch = "leave out the flag to keep that, or first run `torpor app rm %s`"
	switch choice := c.opts.Data; {
	case settled && dir != "" && choice == Fresh:
		return "", fault.Conflict.Errorf("it has used the volume %s since an earlier run: "+toSwitch, key, c.doc.Name)
	case settled && dir == "" && choice == Adopt && i >= 0:
		return "", fault.Conflict.Errorf("it has had data of its own for the volume %s since an earlier run: "+toSwitch, key, c.doc.Name)
	case settled, i < 0, choice == Fresh:
	case choice == Unchosen:
		return "", fault.Invalid.Errorf("Docker has its volume %s already: give --adopt-volumes to use that data where it is, "+
			"or --fresh to leave it alone and start empty", key)
	case v.Dir == "":
		return "", fault.Invalid.Errorf("the volume %s has a driver or options, so it cannot be adopted: bind its directory, or give --fresh", key)
	default:
		dir = v.Dir
	}
	if dir != "" && v.UsedBy != "" {
		return "", fault.Conflict.Errorf("the volume %s is in use by the container %s: stop that first, as with `docker compose stop`", key, v.UsedBy)
	}
	c.record.Volumes[key] = dir
	return dir, nil
}
