package weir_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/weirstream/weir/"

// layers is the table in docs/architecture.md. A package imports its own layer and those after it.
var layers = [][]string{
	{"cmd"}, {"examples", "bench", "e2e", "internal/jobtest"}, {"client"}, {"connector"}, {"stream"}, {"jobmanager"}, {"taskmanager"},
	{"network"}, {"snapshot"}, {"state"}, {"checkpoint"}, {"format"}, {"internal"}, {"api"},
}

func layerOf(t *testing.T, path string) int {
	holds := func(folder string) bool { return strings.HasPrefix(path+"/", module+folder+"/") }
	layer := slices.IndexFunc(layers, func(folders []string) bool { return slices.ContainsFunc(folders, holds) })
	if layer < 0 {
		t.Fatalf("%s is in no layer", path)
	}
	return layer
}

// list returns, for each package, the paths that a field of `go list` names.
func list(t *testing.T, field, pattern string) map[string][]string {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, pattern).Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		packages[paths[0]] = paths[1:]
	}
	return packages
}

func TestImportsPointDown(t *testing.T) {
	for path, imports := range list(t, "Imports", "./...") {
		for _, imported := range imports {
			if strings.HasPrefix(imported, module) && layerOf(t, imported) < layerOf(t, path) {
				t.Errorf("%s imports %s, which is above it", path, imported)
			}
		}
	}
}

func TestTheAPIKnowsNeitherTheNetworkNorTheProtobufs(t *testing.T) {
	for _, imported := range list(t, "Imports", "./stream")[module+"stream"] {
		if imported == module+"network" || strings.Contains(imported, "proto") {
			t.Errorf("package stream imports %s", imported)
		}
	}
}

func TestAJobLinksOnlyWhatItUses(t *testing.T) {
	for path, dependencies := range list(t, "Deps", "./examples/wordcount") {
		for _, dependency := range dependencies {
			for _, unused := range []string{"go.etcd.io/", "franz-go", "pgx", module + "jobmanager"} {
				if strings.Contains(dependency, unused) {
					t.Errorf("%s links %s", path, dependency)
				}
			}
		}
	}
}

func TestThePostgresSinkLinksNoReplication(t *testing.T) {
	for _, dependency := range list(t, "Deps", "./connector/postgres")[module+"connector/postgres"] {
		if strings.Contains(dependency, "pglogrepl") {
			t.Errorf("the Postgres sink links %s", dependency)
		}
	}
}
