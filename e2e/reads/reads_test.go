//go:build operations

package reads

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weirstream/weir/client/reads"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/internal/credentials"
)

const job = "diary"

var allKeys = []int64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}

type site struct {
	*cluster.Cluster
	address, token string
	client         *reads.Client
}

// start runs a job that takes no checkpoint by itself, and waits until every key holds something.
func start(t *testing.T, backend string) *site {
	s := &site{address: cluster.FreeAddress(t)}
	s.Cluster = cluster.Start(t, cluster.Options{TaskManagers: 2, Slots: 3, JobManagerFlags: []string{"--reads", s.address}})
	s.Must("submit", cluster.Binary(t, "e2e/jobs/diary"), "-p", "4", "--backend", backend, "--checkpoint-interval", "1h")
	s.token = s.Must("state", "token", job)
	s.client = connect(t, s.address, s.token)
	s.awaitGrowth(t, make([][]uint32, len(allKeys)))
	return s
}

func connect(t *testing.T, address, token string) *reads.Client {
	c, err := reads.New([]string{address}, token)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// patiently reads again after a refusal for being busy, which a machine that stalls in the middle of a read causes.
func patiently[K comparable, R any](ctx context.Context, state *reads.State[K, R], keys ...K) ([]reads.Answer[R], error) {
	for {
		answers, err := state.GetBatch(ctx, keys)
		if !errors.Is(err, reads.ErrBusy) {
			return answers, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (s *site) tryDraws(ctx context.Context, options ...reads.Option) (lists [][]uint32, err error) {
	answers, err := patiently(ctx, reads.List[int64, uint32](s.client, job, "write/draws", options...), allKeys...)
	for _, a := range answers {
		lists = append(lists, a.Value)
	}
	return lists, err
}

func (s *site) draws(t *testing.T, options ...reads.Option) [][]uint32 {
	t.Helper()
	lists, err := s.tryDraws(t.Context(), options...)
	if err != nil {
		t.Fatal(err)
	}
	return lists
}

// awaitGrowth returns the lists once each is longer than before.
func (s *site) awaitGrowth(t *testing.T, before [][]uint32) (lists [][]uint32) {
	t.Helper()
	cluster.Eventually(t, "every list to grow", func() bool {
		lists = s.draws(t)
		return slices.EqualFunc(lists, before, func(a, b []uint32) bool { return len(a) > len(b) })
	})
	return lists
}

// continues reports whether each later list starts with the earlier one.
func continues(later, earlier [][]uint32) bool {
	return slices.EqualFunc(later, earlier, func(a, b []uint32) bool { return len(a) >= len(b) && slices.Equal(a[:len(b)], b) })
}

func TestFinalAnswersOutliveKillsAndRescales(t *testing.T) {
	for _, backend := range []string{"heap", "pebble"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			s := start(t, backend)
			killWorkers := func() {
				attempt := s.Status(job).Attempt
				for _, w := range s.Status(job).Workers {
					_ = syscall.Kill(int(w.Pid), syscall.SIGKILL)
				}
				s.AwaitRecovery(job, attempt)
			}
			final := s.draws(t, reads.Final)
			unsaved := s.awaitGrowth(t, s.draws(t))
			killWorkers()
			if after := s.draws(t); !continues(after, final) || continues(after, unsaved) {
				t.Fatalf("after a kill the lists are\n%v\nand must go on from the final answer\n%v\nbut not from\n%v", after, final, unsaved)
			}

			// Readers of both kinds now go on through each fault, and see no error.
			ctx, stop := context.WithCancel(t.Context())
			var readers sync.WaitGroup
			defer readers.Wait()
			defer stop()
			var finals [][][]uint32
			keepReading := func(take func([][]uint32), options ...reads.Option) {
				for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
					lists, err := s.tryDraws(ctx, options...)
					if err == nil {
						take(lists)
					} else if ctx.Err() == nil {
						t.Errorf("a read failed: %v", err)
						return
					}
				}
			}
			readers.Go(func() { keepReading(func(lists [][]uint32) { finals = append(finals, lists) }, reads.Final) })
			readers.Go(func() {
				keepReading(func(lists [][]uint32) {
					if !continues(lists, final) {
						t.Errorf("the lists are\n%v\nafter the final answer\n%v", lists, final)
						stop()
					}
				})
			})
			answered := [][][]uint32{final}
			for _, fault := range []func(){
				func() { s.Must("rescale", job, "3") },
				func() { s.TaskManager(s.Status(job).Workers[0].Taskmanager).Kill() },
				func() {
					s.JobManagers[0].Kill()
					s.JobManagers[0].Start()
				},
			} {
				answered = append(answered, s.draws(t, reads.Final))
				fault()
			}
			last := s.awaitGrowth(t, s.draws(t))
			stop()
			readers.Wait()
			last = s.awaitGrowth(t, last)
			for _, lists := range slices.Concat(answered, finals) {
				if !continues(last, lists) {
					t.Fatalf("the final answer\n%v\nwas rolled back: the lists are now\n%v", lists, last)
				}
			}
		})
	}
}

func errorOf[K comparable, R any](t *testing.T, state *reads.State[K, R], keys ...K) error {
	_, err := patiently(t.Context(), state, keys...)
	return err
}

func TestTypesTokensAndLimits(t *testing.T) {
	t.Parallel()
	s := start(t, "heap")
	// This client connects with a good token, which expires while the rest of the test runs.
	brief := connect(t, s.address, s.Must("state", "token", job, "--expires", "3s"))
	readBriefly := func() error { return errorOf(t, reads.List[int64, uint32](brief, job, "write/draws"), 7) }
	if err := readBriefly(); err != nil && !errors.Is(err, reads.ErrDenied) {
		t.Error(err)
	}
	type wider struct {
		Name  string
		Key   int64
		Added bool
	}
	type fewer struct{ Name string }
	profiles, err := patiently(t.Context(), reads.Value[int64, wider](s.client, job, "write/profile"), 7, 99)
	if want := []reads.Answer[wider]{{Value: wider{Name: "diarist", Key: 7}, Found: true}, {}}; err != nil || !slices.Equal(profiles, want) {
		t.Errorf("the values are %+v: %v", profiles, err)
	}
	multiples, err := patiently(t.Context(), reads.Map[int64, string, int64](s.client, job, "write/multiples", reads.Final), 7)
	if err != nil || !multiples[0].Final || !maps.Equal(multiples[0].Value, map[string]int64{"double": 14, "triple": 21}) {
		t.Errorf("the map is %+v: %v", multiples, err)
	}
	if err := errorOf(t, reads.Value[int64, fewer](s.client, job, "write/profile", reads.DropFields), 7); err != nil {
		t.Error(err)
	}
	for want, err := range map[string]error{
		"lacks the stored fields Key": errorOf(t, reads.Value[int64, fewer](s.client, job, "write/profile"), 7),
		"does not fit":                errorOf(t, reads.Value[int64, string](s.client, job, "write/profile"), 99),
		"its key is int64":            errorOf(t, reads.Value[string, wider](s.client, job, "write/profile"), "7"),
		"its map key is string":       errorOf(t, reads.Map[int64, int, int64](s.client, job, "write/multiples"), 7),
		"it is a list":                errorOf(t, reads.Value[int64, uint32](s.client, job, "write/draws"), 7),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	strangers, err := credentials.Generate()
	if err != nil {
		t.Fatal(err)
	}
	stranger := connect(t, s.address, strangers.ReadToken(credentials.Caller{}, job, time.Now().Add(time.Hour)))
	for want, err := range map[error]error{
		reads.ErrDenied:            errorOf(t, reads.Value[int64, wider](s.client, "other", "write/profile"), 7),
		reads.ErrNotFound:          errorOf(t, reads.Value[int64, wider](s.client, job, "write/other"), 7),
		reads.ErrTooLarge:          errorOf(t, reads.Value[string, wider](s.client, job, "write/profile"), strings.Repeat("k", 1<<18)),
		credentials.ErrOtherServer: errorOf(t, reads.Value[int64, wider](stranger, job, "write/profile"), 7),
	} {
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}

	for body, want := range map[string]string{
		`{"state":"write/multiples","keys":[2,99]}`: `200 OK {"final":false,"results":[{"key":2,"found":true,` +
			`"entries":[{"key":"double","value":4},{"key":"triple","value":6}]},{"key":99,"found":false}]}`,
		`{"state":"write/profile","keys":["2"]}`:                                 "400 Bad Request key 1 of state write/profile: the key must be int64",
		`{"state":"write/profile","keys":[2],"finale":true}`:                     `unknown field "finale"`,
		`{"state":"write/profile","keys":[2` + strings.Repeat(",2", 1000) + `]}`: "400 Bad Request the request has 1001 keys",
	} {
		if got := s.post(t, body); !strings.Contains(got, want) {
			t.Errorf("%.80s got %s, want %s", body, got, want)
		}
	}

	cluster.Eventually(t, "an open connection to refuse its expired token", func() bool { return errors.Is(readBriefly(), reads.ErrDenied) })

	s.Run("state", "get", job, "write/profile", "seven", "--live").Refused(t, 1, "must be int64")
	s.Must("cancel", job)
	s.Run("state", "get", job, "write/profile", "7", "--live").Refused(t, 1, "only a running job")
}

// post makes the HTTP call in JSON, and returns the status and the body of its answer.
func (s *site) post(t *testing.T, body string) string {
	config, err := credentials.ReadClientTLS(s.token)
	if err != nil {
		t.Fatal(err)
	}
	transport := &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}
	for ; ; time.Sleep(10 * time.Millisecond) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+s.address+"/v1/jobs/diary/state", strings.NewReader(body))
		request.Header.Set("Authorization", "Bearer "+s.token)
		reply, err := transport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		text, _ := io.ReadAll(reply.Body)
		reply.Body.Close()
		if reply.StatusCode != http.StatusTooManyRequests {
			return reply.Status + " " + string(text)
		}
	}
}
