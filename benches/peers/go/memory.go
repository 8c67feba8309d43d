package main

import (
	"runtime"
	"time"

	"github.com/alibaba/sentinel-golang/util"
)

// bytesPerResource is the heap that a resource retains, with its name and its rule,
// after a call in every half second of a minute on a driven clock.
func bytesPerResource(time.Duration) float64 {
	clock := util.NewMockClock()
	util.SetClock(clock)
	pass(resource) // pays for start-up before the baseline is taken
	before := retainedBytes()

	names := loadManyResources()
	for range 120 {
		clock.Sleep(500 * time.Millisecond)
		for _, name := range names {
			pass(name)
		}
	}
	return (retainedBytes() - before) / many
}

func retainedBytes() float64 {
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
