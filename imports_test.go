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
func list(t *testing.T, field string, patterns ...string) map[string][]string {
	out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-f", `{{.ImportPath}} {{join .` + field + ` " "}}`}, patterns...)...).Output()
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

// Go links no code of a package that is not imported, directly or not.
func TestAHeavyLibraryIsLinkedOnlyByThePackageThatIsForIt(t *testing.T) {
	owners := map[string]string{
		"github.com/twmb/avro":                  "format/avro",
		"github.com/twmb/franz-go/pkg/sr":       "connector/kafka/registry",
		"github.com/bufbuild/protocompile":      "format/protobuf",
		"github.com/jhump/protoreflect":         "format/protobuf",
		"github.com/santhosh-tekuri/jsonschema": "format/jsonschema",
		"github.com/parquet-go/":                "connector/file/parquet",
		"github.com/jackc/pglogrepl":            "connector/postgres/cdc",
	}
	packages := list(t, "Deps", "./stream/...", "./format/...", "./connector/...")
	for path, dependencies := range packages {
		for library, owner := range owners {
			links := slices.ContainsFunc(dependencies, func(dependency string) bool { return strings.HasPrefix(dependency, library) })
			if links && !strings.HasPrefix(path, module+owner) || !links && path == module+owner {
				t.Errorf("%s links %s: %v. That library is for %s alone", path, library, links, owner)
			}
		}
	}
}
