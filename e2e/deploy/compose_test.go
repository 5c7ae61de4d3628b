//go:build deploy

package deploy

import (
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/e2e/cluster"
)

var (
	etcdFolder = flag.String("etcd", "", "a folder with static builds of etcd and etcdctl")
	kafkaJars  = flag.String("kafka", "", "a folder with the jars of a Kafka broker")
)

func TestCompose(t *testing.T) {
	s := newComposeShell(t)
	s.follow("Docker Compose")
	checkExposure(s)
	s.follow("Submit a job")
	job := s.awaitCheckpoint("wordcount")
	if len(job.TaskManagers) != 3 {
		t.Fatalf("the job runs on %v, want all three TaskManagers", job.TaskManagers)
	}

	savepoint, _, _ := strings.Cut(s.follow("Take a savepoint"), "\n")
	s.run("weir state verify " + savepoint)

	job = s.status("wordcount")
	s.follow("Kill a TaskManager")
	job = s.awaitRecovery("wordcount", job)
	if len(job.TaskManagers) != 2 {
		t.Fatalf("the job runs on %v, want the two survivors", job.TaskManagers)
	}

	leader, _, _ := strings.Cut(s.cluster().Leader, ":")
	s.follow("Kill the leader", "jobmanager-1", leader)
	if after := s.awaitCheckpoint("wordcount"); after.Attempt != job.Attempt {
		t.Errorf("the new leader has started attempt %d", after.Attempt)
	}
	if strings.HasPrefix(s.cluster().Leader, leader) {
		t.Fatalf("%s still leads", leader)
	}

	s.follow("Check the output")
	checkCounts(t, filepath.Join(s.dir, "docs"), filepath.Join(s.dir, "counts"))

	s.follow("From Kafka to Postgres")
	// The repeat of p-1 counts once, and the hour of p-5 is still open.
	const totals = "ada|2020-03-01 09:00:00+00|2|1300\nada|2020-03-01 10:00:00+00|1|300\nbob|2020-03-01 09:00:00+00|1|700"
	cluster.Eventually(t, "the totals", func() bool { return s.run(commands(t, "Read the totals")) == totals })
	s.run("weir stop payments")

	s.run("docker compose --profile payments down && docker compose up --detach --wait")
	s.follow("Use it from the host")
	if job := s.status("wordcount"); job.State != "FINISHED" {
		t.Errorf("after down and up, the job is %s", job.State)
	}
	s.run(`weir submit '` + cluster.Binary(t, "examples/starter") + `' -p 6 --wait`)
}

// newComposeShell returns a shell in a folder with the files of a clone that Compose
// needs, whose variables choose images that are made of local binaries.
func newComposeShell(t *testing.T) *shell {
	const project = "weir-test"
	s := newShell(t, filepath.Dir(cluster.Binary(t, "cmd/weir")))
	variables := fmt.Sprintf("export COMPOSE_PROGRESS=quiet COMPOSE_PROJECT_NAME=%[1]s ETCD_IMAGE=%[1]s-etcd WEIR_IMAGE=%[1]s WEIR_BUILD_TARGET=prebuilt\n", project)
	variables += fmt.Sprintf("export COMPOSE_FILE='docker-compose.yml:%s' KAFKA_JARS='%s'\n", testdata(t, "shop/compose.yml"), *kafkaJars)
	s.run(variables + fmt.Sprintf(`
		cp -R "$WEIR"/{docker-compose.yml,Dockerfile,.dockerignore,deploy,docs,examples} .
		mkdir -p bin/image && cp '%s' '%s' '%s' bin/image/
		docker build --quiet --tag "$ETCD_IMAGE" --file "$WEIR/e2e/deploy/testdata/etcd.Dockerfile" '%s'`,
		cluster.Binary(t, "cmd/weir"), cluster.Binary(t, "examples/wordcount"), cluster.Binary(t, "examples/payments"), *etcdFolder))
	// The first shell ends at a command that fails.
	janitor := newShell(t)
	t.Cleanup(func() {
		janitor.run(variables + "cd '" + s.dir + "'")
		if t.Failed() {
			janitor.run("docker compose ps --all >&2; docker compose --profile payments logs --tail 40 >&2")
		}
		janitor.run(`docker compose --profile payments down --volumes --timeout 0; docker image rm --force "$ETCD_IMAGE" "$WEIR_IMAGE"`)
	})
	return s
}

func checkExposure(s *shell) {
	t := s.t
	if user := s.run(`docker image inspect --format '{{.Config.User}}' "$WEIR_IMAGE"`); user != "65532:65532" {
		t.Errorf("the image runs as %q", user)
	}
	if read := `docker compose cp jobmanager-1:/credentials/credentials.pem - | tar -xO`; s.run(read) == s.run(strings.Replace(read, "jobmanager", "taskmanager", 1)) {
		t.Error("jobs can read the cluster's own credentials")
	}
	published := strings.Fields(s.run(`docker inspect $(docker compose ps --quiet) --format \
		'{{range .NetworkSettings.Ports}}{{range .}}{{.HostIp}}:{{.HostPort}} {{end}}{{end}}'`))
	slices.Sort(published)
	if want := []string{"127.0.0.1:6123", "127.0.0.1:6124", "127.0.0.1:8081", "127.0.0.1:8082"}; !slices.Equal(published, want) {
		t.Fatalf("published are %v, want %v", published, want)
	}
	for _, address := range published[2:] {
		response, err := http.Get("http://" + address + "/readyz")
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("%s is not ready: %v, %v", address, response, err)
		}
		response.Body.Close()
	}
	subnet := s.run(`docker network inspect --format '{{(index .IPAM.Config 0).Subnet}}' "${COMPOSE_PROJECT_NAME}_etcd"`)
	_, network, err := net.ParseCIDR(subnet)
	if err != nil {
		t.Fatal(err)
	}
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network.Contains(address.(*net.IPNet).IP) {
			t.Errorf("the host is on etcd's network, as %s", address)
		}
	}
}

// checkCounts wants each word of the input with each count from 1 to its total, and nothing else.
func checkCounts(t *testing.T, input, output string) {
	type count struct {
		Word  string
		Count int
	}
	totals, missing := make(map[string]int), make(map[count]bool)
	pages, _ := filepath.Glob(filepath.Join(input, "*", "*.md"))
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for word := range strings.FieldsSeq(string(text)) {
			totals[word]++
			missing[count{word, totals[word]}] = true
		}
	}
	lines := cluster.Committed(t, output)
	for _, line := range lines {
		var c count
		if err := json.Unmarshal([]byte(line), &c); err != nil || !missing[c] {
			t.Fatalf("%s is wrong, or there twice (%v)", line, err)
		}
		delete(missing, c)
	}
	if len(missing) > 0 || len(lines) == 0 {
		t.Fatalf("%d counts are there, and %d are missing", len(lines), len(missing))
	}
	t.Logf("all %d counts are there, once each", len(lines))
}
