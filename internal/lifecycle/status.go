package lifecycle

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"
)

// maxWarnings bounds how many different warnings are remembered, and so logged.
const maxWarnings = 1000

// Status says a thing once: in the log and, for a failure, in the component's status.
type Status struct {
	logger *zap.Logger
	host   component.Host

	mu       sync.Mutex
	failures map[string]error
	warned   map[string]struct{}
}

// NewStatus returns a Status in which nothing has failed.
func NewStatus(logger *zap.Logger, host component.Host) *Status {
	return &Status{logger: logger, host: host, failures: map[string]error{}, warned: map[string]struct{}{}}
}

// Set records whether a part of the component works, and reports it if that is news.
func (s *Status) Set(part string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch previous := s.failures[part]; {
	case err == nil && previous == nil, err != nil && previous != nil && err.Error() == previous.Error():
		return
	case err == nil:
		delete(s.failures, part)
		s.logger.Info(part + " works again")
	default:
		s.failures[part] = err
		s.logger.Warn(part + " is down: " + err.Error())
	}
	s.report()
}

func (s *Status) report() {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(s.failures)) {
		errs = append(errs, s.failures[name])
	}
	if len(errs) == 0 {
		componentstatus.ReportStatus(s.host, componentstatus.NewEvent(componentstatus.StatusOK))
	} else {
		componentstatus.ReportStatus(s.host, componentstatus.NewRecoverableErrorEvent(errors.Join(errs...)))
	}
}

// Forget drops the failure of a part that is no longer used.
func (s *Status) Forget(part string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failures[part] != nil {
		delete(s.failures, part)
		s.report()
	}
}

// Warn logs a message unless it has done so before, and reports whether it is new.
func (s *Status) Warn(message string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, said := s.warned[message]; said || len(s.warned) >= maxWarnings {
		return false
	}
	s.warned[message] = struct{}{}
	s.logger.Warn(message)
	return true
}
