package stream

import "errors"

// KeepForever tells an operator that needs a [TTL] to keep its state with none.
// Use it where the keys and their records are known to be bounded.
func KeepForever() StateOption { return forever{} }

type forever struct{}

func (forever) adjustState(*Subtask, *stateConfig) {}

// mustKeep returns the option that says how long an operator keeps its state. It refuses the job if keep does not say.
func mustKeep(s *Subtask, keep StateOption) StateOption {
	if configOf(keep).expires {
		return keep
	}
	if _, told := keep.(forever); !told {
		s.Refuse(errors.New("it would remember keys for ever: give it a TTL, an EventTimeTTL or KeepForever"))
	}
	return forever{}
}

// configOf returns what an option sets in a state.
func configOf(option StateOption) (config stateConfig) {
	if setting, ok := option.(stateSetting); ok {
		setting(&config)
	}
	return config
}
