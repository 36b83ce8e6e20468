package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.opentelemetry.io/collector/pdata/plog"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxBatchBytes = 64 << 20

// batchStart begins each batch of the file exporter. It cannot occur within a JSON string, where quotes are escaped.
var batchStart = []byte(`{"resourceLogs":`)

// readRecords reads the file exporter's output. It goes on past a line that it cannot
// read, such as one cut short by a crash, tells of the first, and returns an error at the end.
func readRecords(in io.Reader, take func(record plog.LogRecord, line int) error, tell func(problem string)) error {
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxBatchBytes)
	number, unreadable := 0, 0
	for lines.Scan() {
		number++
		batches, whole := batchesOf(bytes.TrimSpace(lines.Bytes()))
		if !whole {
			if unreadable++; unreadable == 1 {
				tell(fmt.Sprintf("line %d is not a batch of OTLP JSON, as the file exporter writes with format: json", number))
			}
		}
		for _, logs := range batches {
			for _, rl := range logs.ResourceLogs().All() {
				for _, sl := range rl.ScopeLogs().All() {
					for _, record := range sl.LogRecords().All() {
						if err := take(record, number); err != nil {
							return err
						}
					}
				}
			}
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d, which may have at most %d MiB: %w", number+1, maxBatchBytes>>20, err)
	case err != nil:
		return fmt.Errorf("after line %d: %w", number, err)
	case unreadable > 0:
		return fmt.Errorf("%d of %d lines could not be read", unreadable, number)
	}
	return nil
}

// batchesOf may find several, since after a crash the exporter goes on in the line that it was writing.
func batchesOf(line []byte) (batches []plog.Logs, whole bool) {
	for whole = true; len(line) > 0; {
		end := len(line)
		if next := bytes.Index(line[1:], batchStart); next >= 0 {
			end = next + 1
		}
		// pdata alone would ignore whatever follows a batch.
		if logs, err := new(plog.JSONUnmarshaler).UnmarshalLogs(line[:end]); err == nil && json.Valid(line[:end]) {
			batches = append(batches, logs)
		} else {
			whole = false
		}
		line = line[end:]
	}
	return batches, whole
}
