package file

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// hidden reports whether a name is one that ls does not show, as those of a sink's unfinished files are.
func hidden(name string) bool { return strings.HasPrefix(name, ".") }

// hadoopWorkingSuffix ends the name of a file while `hadoop fs -put` writes it.
const hadoopWorkingSuffix = "._COPYING_"

// underscored reports whether a name is that of Spark's or Hadoop's own files, such as
// _temporary and _SUCCESS. A name with an equals sign is a partition, and holds data.
func underscored(name string) bool {
	return strings.HasPrefix(name, "_") && !strings.Contains(name, "=")
}

// leftOut reports whether a source passes over a file or folder that its path does not name.
func leftOut(name string) bool {
	return hidden(name) || underscored(name) || strings.HasSuffix(name, hadoopWorkingSuffix)
}

// workingName reports whether a file has a name that browsers and transfer tools use until an upload is whole.
func workingName(name string) bool {
	return slices.Contains([]string{".tmp", ".part", ".partial", ".filepart", ".crdownload", ".inprogress"}, path.Ext(name))
}

func packedName(name string) bool { return path.Ext(name) == ".gz" || path.Ext(name) == ".zst" }

const globCharacters = "*?["

// matchName matches a name that is left out only if the pattern has what makes it so.
func matchName(pattern, name string) (bool, error) {
	matches, err := filepath.Match(pattern, name)
	named := hidden(pattern) ||
		!hidden(name) && (underscored(name) && strings.HasPrefix(pattern, "_") || strings.HasSuffix(pattern, hadoopWorkingSuffix))
	return name == pattern || matches && (!leftOut(name) || named), err
}

// matchPath reports whether a path, or a folder that it is in, matches a pattern. Both are cut at their slashes.
func matchPath(pattern, path []string) (bool, error) {
	if len(path) < len(pattern) {
		return false, nil
	}
	for i := range pattern {
		if matches, err := matchName(pattern[i], path[i]); !matches {
			return false, err
		}
	}
	return !slices.ContainsFunc(path[len(pattern):], leftOut), nil
}
