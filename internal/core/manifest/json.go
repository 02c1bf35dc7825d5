package manifest

import "encoding/json"

// UnmarshalJSON decodes over [Default], so that a stored manifest gets the
// defaults of keys added since it was written. It parses the schedules and
// windows, and otherwise does not validate.
func (m *Manifest) UnmarshalJSON(data []byte) error {
	type plain Manifest // The same fields, without this method.
	*m = *Default()
	if err := json.Unmarshal(data, (*plain)(m)); err != nil {
		return err
	}
	return m.setSpecs()
}
