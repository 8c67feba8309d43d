// Command go-peer measures one work on sentinel-golang and prints the figure as a line of JSON.
package main

import (
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"strconv"
	"time"

	sentinel "github.com/alibaba/sentinel-golang/api"
	"github.com/alibaba/sentinel-golang/core/config"
	"github.com/alibaba/sentinel-golang/logging"
)

type work struct {
	unit    string
	measure func(time.Duration) float64
}

var works = map[string]work{
	"entry":           {"ns", openQPS(1)},
	"entry-2-threads": {"ns", openQPS(2)},
	"blocked":         {"ns", blocked},
	"many-resources":  {"ns", manyResources},
	"breaker":         {"ns", breaker},
	"hot-param":       {"ns", hotParam},
	"warm-up":         {"ns", warmUp},
	"queueing":        {"ns", queueing},
	"concurrency":     {"ns", concurrency},
	"memory":          {"bytes", bytesPerResource},
	"load-10k":        {"ms", load(10_000)},
	"load-100k":       {"ms", load(100_000)},
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: run WORK MILLIS")
	}
	name := os.Args[1]
	millis := must(strconv.Atoi(os.Args[2]))
	work, ok := works[name]
	if !ok {
		return
	}
	startSentinel()
	value := work.measure(time.Duration(millis) * time.Millisecond)
	fmt.Printf(`{"work":%q,"peer":"sentinel-golang 1.0.4","value":%.3f,"unit":%q}`+"\n", name, value, work.unit)
}

// startSentinel turns the cached clock on, and logs and background collectors off.
func startSentinel() {
	// With so small a heap, the default would collect far more often than in a service.
	debug.SetGCPercent(800)
	logging.ResetGlobalLoggerLevel(logging.ErrorLevel + 1)

	settings := config.NewDefaultConfig()
	settings.Sentinel.UseCacheTime = true
	settings.Sentinel.Log.Logger = logging.NewConsoleLogger()
	settings.Sentinel.Log.Metric.FlushIntervalSec = 0
	settings.Sentinel.Stat.System = config.SystemStatConfig{}
	if err := sentinel.InitWithConfig(settings); err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func check(holds bool, failure string) {
	if !holds {
		log.Fatal(failure)
	}
}
