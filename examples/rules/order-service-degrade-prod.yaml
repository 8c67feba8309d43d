# When most of at least five calls in ten seconds fail, stop calling for ten seconds.
- resource: payments
  grade: 1
  count: 0.5
  minRequestAmount: 5
  statIntervalMs: 10000
  timeWindow: 10
