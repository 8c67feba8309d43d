package main

import (
	"log"
	"math"
	"strconv"
	"time"

	sentinel "github.com/alibaba/sentinel-golang/api"
	"github.com/alibaba/sentinel-golang/core/circuitbreaker"
	"github.com/alibaba/sentinel-golang/core/flow"
	"github.com/alibaba/sentinel-golang/core/hotspot"
	"github.com/alibaba/sentinel-golang/core/isolation"
)

const (
	resource       = "GET:/api/orders"
	resourcePrefix = "GET:/api/resource-"
	many           = 5_000
	open           = 1e9 // a threshold that nothing reaches
	keyCount       = 1 << 20
)

func openQPS(threads int) func(time.Duration) float64 {
	return func(span time.Duration) float64 {
		loadFlow(&flow.Rule{Resource: resource, Threshold: open})
		return nanosPerCall(threads, span, passResource)
	}
}

func blocked(span time.Duration) float64 {
	loadFlow(&flow.Rule{Resource: resource, Threshold: 0})
	return nanosPerCall(1, span, func(int) {
		_, block := sentinel.Entry(resource)
		check(block != nil, "a call passed")
	})
}

func manyResources(span time.Duration) float64 {
	names := loadManyResources()
	return nanosPerCall(1, span, func(turn int) { pass(names[turn%many]) })
}

func breaker(span time.Duration) float64 {
	must(circuitbreaker.LoadRules([]*circuitbreaker.Rule{{
		Resource:         resource,
		Strategy:         circuitbreaker.ErrorRatio,
		Threshold:        0.5,
		RetryTimeoutMs:   10_000,
		MinRequestAmount: 5,
		StatIntervalMs:   1000,
	}}))
	check(len(circuitbreaker.GetRules()) == 1, "breaker refused")
	return nanosPerCall(1, span, passResource)
}

func hotParam(span time.Duration) float64 {
	must(hotspot.LoadRules([]*hotspot.Rule{{
		Resource:      resource,
		MetricType:    hotspot.QPS,
		Threshold:     open,
		DurationInSec: 1,
	}}))
	check(len(hotspot.GetRules()) == 1, "param rule refused")
	keys := skewedKeys()
	return nanosPerCall(1, span, func(turn int) {
		i := turn % keyCount
		pass(resource, sentinel.WithArgs(keys[i:i+1]...))
	})
}

func warmUp(span time.Duration) float64 {
	loadFlow(&flow.Rule{Resource: resource, Threshold: 2e8, TokenCalculateStrategy: flow.WarmUp, WarmUpPeriodSec: 10})
	return nanosPerCall(1, span, passResource)
}

func queueing(span time.Duration) float64 {
	loadFlow(&flow.Rule{Resource: resource, Threshold: open, ControlBehavior: flow.Throttling, MaxQueueingTimeMs: 500})
	return nanosPerCall(1, span, passResource)
}

func concurrency(span time.Duration) float64 {
	must(isolation.LoadRules([]*isolation.Rule{{Resource: resource, MetricType: isolation.Concurrency, Threshold: open}}))
	check(len(isolation.GetRules()) == 1, "isolation rule refused")
	return nanosPerCall(1, span, passResource)
}

func passResource(int) { pass(resource) }

func pass(name string, options ...sentinel.EntryOption) {
	entry, block := sentinel.Entry(name, options...)
	if block != nil {
		log.Fatal(block)
	}
	entry.Exit()
}

func loadFlow(rules ...*flow.Rule) {
	must(flow.LoadRules(rules))
	check(len(flow.GetRules()) == len(rules), "rule refused")
}

// loadManyResources gives each of many resources an open rule, and returns their names.
func loadManyResources() []string {
	names := make([]string, many)
	rules := make([]*flow.Rule, many)
	for i := range names {
		names[i] = resourcePrefix + strconv.Itoa(i)
		rules[i] = &flow.Rule{Resource: names[i], Threshold: open}
	}
	loadFlow(rules...)
	return names
}

// skewedKeys returns boxed keys below a million, skewed to the small ones, drawn with splitmix64.
func skewedKeys() []any {
	keys := make([]any, keyCount)
	state := uint64(42)
	for i := range keys {
		state += 0x9e3779b97f4a7c15
		z := (state ^ state>>30) * 0xbf58476d1ce4e5b9
		z = (z ^ z>>27) * 0x94d049bb133111eb
		z ^= z >> 31
		keys[i] = int64(math.Pow(1e6, float64(z>>11)/(1<<53)))
	}
	return keys
}
