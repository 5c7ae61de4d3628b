package file

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/weirstream/weir/internal/s3test"
)

func TestAJobWaitsOutWhateverAnswersForItsBucket(t *testing.T) {
	for _, answer := range s3test.PassingTroubles {
		t.Run(answer.Name, func(t *testing.T) {
			var outage s3test.Outage
			url := s3test.Fake(t, outage.Wrap).Use(t)
			r := newRig(t)
			r.out = url + "/out"
			upload(t, url+"/in/1", "1\n")
			r.copyLines(url+"/in", Watch(5*often))
			r.start(1).commits("1")
			upload(t, url+"/in/2", "2\n")
			files, name, err := storeOf(url + "/in/1")
			must(t, err)

			outage.Begin(answer)
			r.until("the job meets the outage", func() bool { return outage.Answered.Load() > 3 })
			r.start(1) // A new attempt has only its checkpoint to tell it that the keys have worked.
			if _, err := files.stat(t.Context(), name); err == nil || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("stat gave %v, want an unknown outcome", err)
			}
			before := outage.Answered.Load()
			r.until("the new attempt meets it", func() bool { return outage.Answered.Load() > before+3 })
			outage.End()
			r.commits("1", "2")
		})
	}
}

func TestKeysThatABucketNeverAcceptedFailTheJob(t *testing.T) {
	var outage s3test.Outage
	url := s3test.Fake(t, outage.Wrap).Use(t)
	outage.Begin(s3test.AccessDenied)
	r := newRig(t)
	r.copyLines(url + "/in")
	r.start(1).fails(url+"/in", "AccessDenied")
}
