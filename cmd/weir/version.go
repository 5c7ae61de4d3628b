package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	weirpb "github.com/weirstream/weir/api/proto"
)

// version is set by a release build, with -ldflags "-X main.version=…". Otherwise the module's version is
// used.
var version string

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: arguments()}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		version, platform := version, runtime.GOOS+"/"+runtime.GOARCH
		if info, ok := debug.ReadBuildInfo(); ok && version == "" {
			version = info.Main.Version
		}
		if *asJSON {
			return encodeJSON(jsonObject{"version": version, "protocol": weirpb.Protocol, "go": runtime.Version(), "platform": platform})
		}
		fmt.Printf("weir %s (protocol %d, %s, %s)\n", version, weirpb.Protocol, runtime.Version(), platform)
		return nil
	}
	return cmd
}
