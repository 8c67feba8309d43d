package main

import (
	"fmt"
	"time"

	"github.com/alibaba/sentinel-golang/core/flow"
	"github.com/alibaba/sentinel-golang/ext/datasource"
)

// load measures the time from JSON text to that many rules in force.
func load(rules int) func(time.Duration) float64 {
	threshold := 1000
	step := func() time.Duration {
		threshold++
		text := flowDocument(rules, threshold)
		start := time.Now()
		err := datasource.FlowRulesUpdater(must(datasource.FlowRuleJsonArrayParser(text)))
		elapsed := time.Since(start)
		inForce := must(flow.GetRules(), err)
		check(len(inForce) == rules && inForce[0].Threshold == float64(threshold), "the document is not in force")
		return elapsed
	}
	return func(span time.Duration) float64 {
		medianMillis(warmUpSpan, step)
		return medianMillis(span, step)
	}
}

func flowDocument(rules, threshold int) []byte {
	const rule = `{"resource":"%s%d","threshold":%d,"tokenCalculateStrategy":0,"controlBehavior":0,"relationStrategy":0},`
	text := []byte("[")
	for i := range rules {
		text = fmt.Appendf(text, rule, resourcePrefix, i, threshold)
	}
	text[len(text)-1] = ']'
	return text
}
