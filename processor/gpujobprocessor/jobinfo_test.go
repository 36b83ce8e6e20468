package gpujobprocessor

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnUnknownOwnerIsListedWhereNoLabelTellsOfIt(t *testing.T) {
	for _, c := range []struct{ labels, away, back []string }{
		{nil, []string{"unknown=1"}, []string{"unknown ends"}},
		{[]string{"tenant"}, []string{"unknown=1"}, []string{"unknown ends"}},
		{[]string{"job_id"}, nil, nil},
	} {
		inRig(t, func(r *rig) {
			r.config.PointAttributes, r.listErr = c.labels, errors.New("no answer")
			r.start()
			points := r.collect(1000)
			assert.Equal(t, c.away, story(points.Where("gpu.job.info")))
			assert.Empty(t, points.Where("gpu.job.share"))
			r.locked(func() { r.listErr = nil })
			time.Sleep(time.Minute)
			assert.Equal(t, c.back, story(r.collect(1100).Where("gpu.job.info")))
		})
	}
}
