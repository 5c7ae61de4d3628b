package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/weirstream/weir/internal/datadir"
)

// daemonFlags are those that both daemons take.
type daemonFlags struct {
	data     string
	logLevel string
	logJSON  bool
	// attached is for the daemons of `weir run`, which end when their standard input does.
	attached bool
}

// define adds the flags that both daemons take, and gives every flag a WEIR_* variable. Call it after
// defining the daemon's own flags.
func (d *daemonFlags) define(cmd *cobra.Command, defaultData string) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&d.data, "data", "", "the daemon's own `folder` (default: ~/.local/share/weir/"+defaultData+")")
	flags.StringVar(&d.logLevel, "log-level", "info", "the least `level` to log: debug, info, warn or error")
	flags.BoolVar(&d.logJSON, "log-json", false, "log one JSON object a line")
	readFromEnvironment(flags)
	flags.BoolVar(&d.attached, "attached", false, "")
	flags.Lookup("attached").Hidden = true
}

// begin returns the daemon's logger.
func (d *daemonFlags) begin() (*zap.Logger, error) {
	level, err := zapcore.ParseLevel(d.logLevel)
	if err != nil {
		return nil, wrongCallf("--log-level is %q: want debug, info, warn or error", d.logLevel)
	}
	if d.attached {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(exitFailed)
		}()
	}
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime, config.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewConsoleEncoder(config)
	if d.logJSON {
		encoder = zapcore.NewJSONEncoder(config)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), level)), nil
}

// takeFreeDataDir calls take with the folder in --data. Without that flag, it tries numbered default
// folders until it finds one that is not in use.
func (d *daemonFlags) takeFreeDataDir(kind string, take func(dir string) error) error {
	for n := 1; ; n++ {
		dir, err := d.dataDir(fmt.Sprintf("%s-%d", kind, n))
		if err == nil {
			err = take(dir)
		}
		if d.data != "" || !errors.Is(err, datadir.ErrInUse) {
			return err
		}
	}
}

// dataDir returns --data, or else the folder of that name among the user's data.
func (d *daemonFlags) dataDir(name string) (string, error) {
	if d.data != "" {
		return filepath.Abs(d.data)
	}
	if base := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "weir", name), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find a data folder (name one with --data): %w", err)
	}
	return filepath.Join(home, ".local", "share", "weir", name), nil
}
