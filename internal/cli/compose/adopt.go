package compose

import "slices"

// Choice says what to do with volumes that already exist in the Docker engine.
type Choice int

// These are the choices. With Unchosen, an existing volume is an obstacle.
const (
	Unchosen Choice = iota
	Adopt
	Fresh
)

// adopted returns the directory of the Docker volume that the app is to use, or "" for fresh
// data. key is the volume's name or, for an anonymous volume, its target. A choice from an
// earlier run is kept, so an app never switches to other data unasked.
func (c *conversion) adopted(key string) string {
	var v Volume
	all := c.opts.Engine.volumes()
	i := slices.IndexFunc(all, func(v Volume) bool { return v.Name == key || v.Service == c.service.Name && v.Target == key })
	if i >= 0 {
		v = all[i]
	}
	dir, isSettled := c.settled(key)
	const toSwitch = "leave out the flag to keep that, or first run `torpor compose down`"
	switch choice := c.opts.Data; {
	case isSettled && dir != "" && choice == Fresh:
		c.refusef("", "it has used the volume %s since an earlier run: "+toSwitch, key)
	case isSettled && dir == "" && choice == Adopt && i >= 0:
		c.refusef("", "it has had data of its own for the volume %s since an earlier run: "+toSwitch, key)
	case isSettled, i < 0, choice == Fresh:
	case choice == Unchosen:
		c.refusef("", "Docker has its volume %s already: give --adopt-volumes to use that data where it is, "+
			"or --fresh to leave it alone and start empty", key)
	case v.Dir == "":
		c.refusef("", "the volume %s has a driver or options, so it cannot be adopted: bind its directory, or give --fresh", key)
	default:
		dir = v.Dir
	}
	if dir != "" && v.UsedBy != "" {
		c.refusef("", "the volume %s is in use by the container %s: stop that first, as with `docker compose stop`", key, v.UsedBy)
	}
	c.after.Volumes[key] = dir
	return dir
}

// settled returns what an earlier run chose for a volume: for this service or, if the volume has a name, for any.
func (c *conversion) settled(key string) (dir string, isSettled bool) {
	dir, isSettled = c.before.Volumes[key]
	for _, service := range c.ordered {
		if !isSettled && key[0] != '/' {
			dir, isSettled = c.services[service].before.Volumes[key]
		}
	}
	return dir, isSettled
}
