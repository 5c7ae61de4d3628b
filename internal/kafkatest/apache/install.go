package apache

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// project is a Maven project that needs a broker of some version, and a logger for it.
const project = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>weir</groupId> <artifactId>test-broker</artifactId> <version>1</version>
  <dependencies>
    <dependency> <groupId>org.apache.kafka</groupId> <artifactId>kafka_2.13</artifactId> <version>%s</version> </dependency>
    <dependency> <groupId>org.slf4j</groupId> <artifactId>slf4j-simple</artifactId> <version>1.7.36</version> </dependency>
  </dependencies>
</project>
`

// install returns the class path of a version of Kafka. The first time, it has Maven
// fetch the jars into the user's cache. Several processes may call it at once.
func install(ctx context.Context, version string) (classPath string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	tools := filepath.Join(cache, "weir-tools")
	jars := filepath.Join(tools, "kafka-"+version)
	classPath = filepath.Join(jars, "*")
	if exists(jars) {
		return classPath, nil
	}
	if err := os.MkdirAll(tools, 0o755); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(tools, "kafka-download-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	if err := os.WriteFile(filepath.Join(scratch, "pom.xml"), fmt.Appendf(nil, project, version), 0o644); err != nil {
		return "", err
	}
	maven := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies",
		"-DoutputDirectory=jars", "-DexcludeArtifactIds=slf4j-reload4j")
	maven.Dir = scratch
	if output, err := maven.CombinedOutput(); err != nil {
		return "", fmt.Errorf("fetch Kafka %s, which needs Maven and Java 17 (Debian's maven and default-jre-headless): %w\n%s", version, err, output)
	}
	// The folder appears whole or not at all. If another process was quicker, its copy is as good.
	if err := os.Rename(filepath.Join(scratch, "jars"), jars); err != nil && !exists(jars) {
		return "", err
	}
	return classPath, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
