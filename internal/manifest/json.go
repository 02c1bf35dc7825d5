package manifest

import "encoding/json"

// UnmarshalJSON decodes over [Default], so that a stored manifest gets the
// defaults of keys added since it was written. It does not validate.
func (m *Manifest) UnmarshalJSON(data []byte) error {
	type plain Manifest // without this method
	*m = *Default()
	return json.Unmarshal(data, (*plain)(m))
}
