package fleet

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

// patience is how long a request is tried again, as while a gateway starts or sheds load.
const patience = 30 * time.Second

// Sender sends a fleet's reports over OTLP/HTTP, as gzipped protobuf.
type Sender struct {
	// URL is that of the metrics, with its /v1/metrics.
	URL string
	// Token is a bearer token, if any.
	Token string
	// Speed is how many simulated seconds pass in a real one. At 0 nothing waits.
	Speed float64
	// Connections is how many requests may be under way. A node's always go in order.
	Connections int
}

// Sent is what an endpoint has accepted.
type Sent struct {
	Requests, Points int64
	// Behind is the longest that a report was sent after it was due.
	Behind time.Duration
}

// Send plays the fleet, until its end, the end of ctx, or a request that fails for good.
func (s Sender) Send(ctx context.Context, f *Fleet) (Sent, error) {
	sending, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	client := &http.Client{
		Timeout:   10 * time.Second,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: s.Connections},
		// The token is for this endpoint alone.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	defer client.CloseIdleConnections()

	var requests, points atomic.Int64
	var workers sync.WaitGroup
	lanes := make([]chan pmetric.Metrics, s.Connections)
	for i := range lanes {
		lanes[i] = make(chan pmetric.Metrics, 2)
		workers.Go(func() {
			zipper, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is a valid one
			for metrics := range lanes[i] {
				if err := s.post(sending, client, zipper, metrics); err != nil {
					fail(err)
					continue
				}
				requests.Add(1)
				points.Add(int64(metrics.DataPointCount()))
			}
		})
	}
	var behind time.Duration
	began := time.Now()
	for report := range f.Reports() {
		if s.Speed > 0 {
			wait := time.Until(began.Add(time.Duration(float64(report.Arrives) / s.Speed)))
			behind = max(behind, -wait)
			select {
			case <-time.After(wait):
			case <-sending.Done():
			}
		}
		if sending.Err() != nil {
			break
		}
		lanes[report.Node%len(lanes)] <- report.Metrics
	}
	for _, lane := range lanes {
		close(lane)
	}
	workers.Wait()
	sent := Sent{requests.Load(), points.Load(), behind}
	if ctx.Err() != nil {
		return sent, nil
	}
	return sent, context.Cause(sending)
}

func (s Sender) post(ctx context.Context, client *http.Client, zipper *gzip.Writer, metrics pmetric.Metrics) error {
	// An export request has the same encoding as its metrics.
	encoded, err := new(pmetric.ProtoMarshaler).MarshalMetrics(metrics)
	if err != nil {
		return err
	}
	var body bytes.Buffer
	zipper.Reset(&body)
	_, _ = zipper.Write(encoded) // it writes to memory
	_ = zipper.Close()
	_, err = backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, s.try(ctx, client, body.Bytes()) }, backoff.WithMaxElapsedTime(patience))
	return err
}

func (s Sender) try(ctx context.Context, client *http.Client, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL, bytes.NewReader(body))
	if err != nil {
		return backoff.Permanent(err)
	}
	request.Header.Set("Content-Type", "application/x-protobuf")
	request.Header.Set("Content-Encoding", "gzip")
	if s.Token != "" {
		request.Header.Set("Authorization", "Bearer "+s.Token)
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, 1<<16)) // so that the connection is used again
	if response.StatusCode/100 == 2 {
		return nil
	}
	err = fmt.Errorf("%s answered %s", request.URL.Redacted(), response.Status)
	switch response.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return err
	case http.StatusUnauthorized, http.StatusForbidden:
		err = fmt.Errorf("%w; check the bearer token", err)
	}
	return backoff.Permanent(err)
}
