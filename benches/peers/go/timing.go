package main

import (
	"slices"
	"time"
)

const (
	warmUpSpan           = 300 * time.Millisecond
	callsPerClockReading = 1000
)

// nanosPerCall is the mean time of call as one thread sees it. Each thread counts its own turns.
func nanosPerCall(threads int, span time.Duration, call func(turn int)) float64 {
	results := make(chan float64)
	for range threads {
		go func() {
			turn := 0
			repeatFor := func(span time.Duration) float64 {
				start, first := time.Now(), turn
				for turn == first || time.Since(start) < span {
					for range callsPerClockReading {
						call(turn)
						turn++
					}
				}
				return float64(time.Since(start)) / float64(turn-first)
			}
			repeatFor(warmUpSpan)
			results <- repeatFor(span)
		}()
	}
	sum := 0.0
	for range threads {
		sum += <-results
	}
	return sum / float64(threads)
}

// medianMillis repeats a step that times itself for about span, and at least three times.
func medianMillis(span time.Duration, step func() time.Duration) float64 {
	var samples []time.Duration
	for start := time.Now(); len(samples) < 3 || time.Since(start) < span; {
		samples = append(samples, step())
	}
	slices.Sort(samples)
	return float64(samples[(len(samples)-1)/2]+samples[len(samples)/2]) / 2e6
}
