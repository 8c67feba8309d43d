package rulecast.peers;

import com.alibaba.csp.sentinel.slots.block.flow.FlowRuleManager;

/** The time from JSON text to rules in force. */
final class Load {
  private Load() {}

  static double medianMillis(int rules, long millis) throws Exception {
    return new Samples(count -> loadNanos(rules, count)).warmMedianMillis(millis);
  }

  private static long loadNanos(int rules, int count) {
    String text = FlowDocument.write(rules, count);
    long start = System.nanoTime();
    FlowRuleManager.loadRules(FlowDocument.parse(text));
    long nanos = System.nanoTime() - start;
    FlowDocument.checkInForce(rules, count);
    return nanos;
  }
}
