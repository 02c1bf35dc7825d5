package manifest

import "cmp"

const maxWorkers = 20

func (m *Manifest) checkWorkers() error {
	const list key = "worker"
	if len(m.Workers) > maxWorkers {
		return list.item(maxWorkers).errorf("is given %d times: keep at most %d", len(m.Workers), maxWorkers)
	}
	names := nameSet{}
	for i, w := range m.Workers {
		k := list.item(i)
		if err := cmp.Or(names.add(k.child("name"), w.Name), w.checkCommand(k.child("command"))); err != nil {
			return err
		}
	}
	return nil
}

func (w Worker) checkCommand(k key) error {
	if w.Command.IsZero() {
		return k.errorf(`is missing: add a line like command = "./mailer"`)
	}
	return checkCommand(k, w.Command)
}
