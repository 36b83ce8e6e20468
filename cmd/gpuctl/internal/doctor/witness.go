package doctor

import (
	"context"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	noopmetric "go.opentelemetry.io/otel/metric/noop"
	nooptrace "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// statusLine matches what lifecycle.Status logs about a part of a component.
var statusLine = regexp.MustCompile(`(?s)^([^.:]+?) (?:is down: (.+)|works again)$`)

// witness keeps what one component says, in its data and in its log.
type witness struct {
	settings component.TelemetrySettings

	mu    sync.Mutex
	heard testimony
}

// testimony is a witness's at one time.
type testimony struct {
	// collection is the latest.
	collection
	// changes has the body of each device's latest change of verdict.
	changes map[string]string
	// down has the cause and the cure for each part that does not work.
	down     map[string]string
	warnings []string
}

func newWitness() *witness {
	w := &witness{heard: testimony{changes: map[string]string{}, down: map[string]string{}}}
	unprinted := zapcore.NewCore(zapcore.NewJSONEncoder(zapcore.EncoderConfig{}), zapcore.AddSync(io.Discard), zap.InfoLevel)
	w.settings = component.TelemetrySettings{
		Logger: zap.New(unprinted, zap.Hooks(w.takeLogLine)), Resource: pcommon.NewResource(),
		MeterProvider: noopmetric.NewMeterProvider(), TracerProvider: nooptrace.NewTracerProvider(),
	}
	return w
}

// GetExtensions makes a witness its component's host.
func (*witness) GetExtensions() map[component.ID]component.Component { return nil }

func (w *witness) takeMetrics(_ context.Context, metrics pmetric.Metrics) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.heard.collection = readCollection(metrics)
	return nil
}

func (w *witness) takeLogs(_ context.Context, logs plog.Logs) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, rl := range logs.ResourceLogs().All() {
		for _, sl := range rl.ScopeLogs().All() {
			for _, record := range sl.LogRecords().All() {
				if name := record.EventName(); name == "gpu.status.change" || name == "rdma.status.change" {
					w.heard.changes[deviceID(labelsOf(record.Attributes()))] = record.Body().AsString()
				}
			}
		}
	}
	return nil
}

func (w *witness) takeLogLine(entry zapcore.Entry) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch m := statusLine.FindStringSubmatch(entry.Message); {
	case m != nil && m[2] == "":
		delete(w.heard.down, m[1])
	case m != nil:
		w.heard.down[m[1]] = m[2]
	case entry.Level >= zap.WarnLevel:
		w.heard.warnings = append(w.heard.warnings, entry.Message)
	}
	return nil
}

// cannotStart records the error of a component's Start as that of a part.
func (w *witness) cannotStart(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.heard.down["The component"] = err.Error()
	}
}

func (w *witness) testify() testimony {
	w.mu.Lock()
	defer w.mu.Unlock()
	return testimony{w.heard.collection, maps.Clone(w.heard.changes), maps.Clone(w.heard.down), slices.Clone(w.heard.warnings)}
}

// problems gives the failures and the warnings as checks of one name, but for parts that have checks of their own.
func (t testimony) problems(name string, except ...string) (checks []Check) {
	for _, part := range slices.Sorted(maps.Keys(t.down)) {
		if !slices.Contains(except, part) {
			checks = append(checks, Check{name, Fail, part + " is down: " + t.down[part]})
		}
	}
	for _, warning := range t.warnings {
		checks = append(checks, Check{name, Warn, warning})
	}
	return checks
}

// sourceFailure is why the GPUs' source is down.
func (t testimony) sourceFailure() string { return t.down[strings.ToUpper(string(t.source))] }
