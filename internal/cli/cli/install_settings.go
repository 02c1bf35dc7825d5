package cli

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/torpor-host/torpor/internal/cli/systemd"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/store/bucket/s3"
)

// givenSetting is a flag that remembers the text that it was given, so that the
// same can be written to a config file.
type givenSetting struct {
	pflag.Value // nil for a setting that is not a flag
	key         string
	texts       []string
}

type givenSettings []*givenSetting

// recordSettings wraps every flag that the set has so far in a [givenSetting].
func recordSettings(flags *pflag.FlagSet) (all givenSettings) {
	flags.VisitAll(func(f *pflag.Flag) {
		setting := &givenSetting{Value: f.Value, key: strings.ReplaceAll(f.Name, "-", "_")}
		if f.DefValue == "false" {
			f.DefValue = "" // Once wrapped, the flag no longer looks like a switch, so the help would print this default.
		}
		f.Value, all = setting, append(all, setting)
	})
	return all
}

func (s *givenSetting) Set(text string) error {
	err := s.Value.Set(text)
	if kind := s.Type(); err == nil && (kind == "file" || kind == "directory" || s.key == "bucket" && text != "" && !s3.IsAddress(text)) {
		text, err = filepath.Abs(text) // The service runs in another working directory.
	}
	s.texts = append(s.texts, text)
	return err
}

// value returns the setting as the TOML type that a person would write: a list,
// a number, a boolean or a string.
func (s *givenSetting) value() any {
	if _, repeats := s.Value.(repeatable); repeats {
		return s.texts
	}
	text := s.texts[len(s.texts)-1]
	if n, err := strconv.Atoi(text); err == nil && strconv.Itoa(n) == text {
		return n
	}
	if text == "true" || text == "false" {
		return text == "true"
	}
	return text
}

// setIn repeats the given settings on another set of flags with the same names.
func (all givenSettings) setIn(flags *pflag.FlagSet) (err error) {
	for _, s := range all {
		for _, text := range s.texts {
			err = errors.Join(err, flags.Set(strings.ReplaceAll(s.key, "_", "-"), text))
		}
	}
	return err
}

// applyTo returns the text of a config file with the given settings changed.
func (all givenSettings) applyTo(config string) (_ string, err error) {
	for _, s := range all {
		if len(s.texts) == 0 {
			continue
		}
		if !utf8.ValidString(strings.Join(s.texts, " ")) {
			return "", fault.Invalid.Errorf("%s is not UTF-8, so a config cannot hold it", s.key)
		}
		if config, err = systemd.Set(config, s.key, s.value()); err != nil {
			return "", err
		}
	}
	return config, nil
}
