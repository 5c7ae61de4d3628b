package postgres_test

import (
	"strings"
	"testing"

	"github.com/weirstream/weir/connector/generator"
	"github.com/weirstream/weir/connector/postgres"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/stream"
)

type row struct {
	ID   int64
	Note string
}

func zeros[T any](job *stream.Job) stream.Stream[T] {
	return stream.Read(job, "in", generator.New(1, func(uint64) (zero T) { return zero }))
}

func appending[T any](table postgres.Table) func(*stream.Job) {
	return func(job *stream.Job) { zeros[T](job).Write("out", postgres.Append[T](table)) }
}

func upserting[T any](table postgres.Table, key ...string) func(*stream.Job) {
	return func(job *stream.Job) { postgres.Upsert(zeros[T](job), "out", table, key...) }
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("want an error with %q, got: %v", phrase, err)
		}
	}
}

func TestMistakesAreRefusedAtPlanningByName(t *testing.T) {
	const url = "postgres://weir@127.0.0.1:5432/shop"
	good := postgres.Table{URL: url, Name: "t"}
	type unsaved struct {
		ID   int
		Note string `weir:"-"`
	}
	for phrase, build := range map[string]func(*stream.Job){
		"Table.URL is empty":           appending[row](postgres.Table{Name: "t"}),
		"cannot parse `postgres.Table": appending[row](postgres.Table{URL: url + "?sslmode=sure", Name: "t"}),
		"Table.Name is empty":          appending[row](postgres.Table{URL: url}),
		"Table.Name must have at most": appending[row](postgres.Table{URL: url, Name: strings.Repeat("n", 64)}),
		"Table.Schema must have":       appending[row](postgres.Table{URL: url, Name: "t", Schema: "a\x00b"}),
		"Table.Rejects is the same":    appending[row](postgres.Table{URL: url, Name: "t", Rejects: "t"}),
		"a row must be a struct":       appending[int](good),
		"no field for a column":        appending[struct{}](good),
		"field id is unexported":       appending[struct{ id int }](good),
		"field Note is left out":       appending[unsaved](good),
		"the sink has no key":          upserting[row](good),
		`key column "number"`:          upserting[row](good, "number"),
		"*int, which can be no key":    upserting[struct{ ID *int }](good, "id"),
	} {
		_, err := jobtest.Compile("test", build)
		wantError(t, err, phrase, "planning_test.go:")
	}
}

func TestAPasswordInTheURLIsRefusedAndNotRepeated(t *testing.T) {
	for _, url := range []string{
		"postgres://weir:hunter2@127.0.0.1/shop", "postgresql://weir:12/hunter2@127.0.0.1/shop", "postgres://weir:/hunter2@127.0.0.1",
		"postgres://weir://hunter2@127.0.0.1", "weir:hunter2@127.0.0.1/shop", "postgres://127.0.0.1/shop?password=hunter2",
		"host=127.0.0.1 password = hunter2", "host=127.0.0.1 sslpassword=hunter2",
	} {
		_, err := jobtest.Compile("test", appending[row](postgres.Table{URL: url, Name: "t"}))
		wantError(t, err, "holds a password")
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error gives the password away: %v", err)
		}
	}
	for _, url := range []string{"postgres://weir@127.0.0.1:5432,[::1]:5433/shop", "host=127.0.0.1 user=me@corp"} {
		if _, err := jobtest.Compile("test", appending[row](postgres.Table{URL: url, Name: "t"})); err != nil {
			t.Errorf("%s: %v", url, err)
		}
	}
}
