package rulecast.peers;

import com.alibaba.csp.sentinel.datasource.ReadableDataSource;
import com.alibaba.csp.sentinel.property.SimplePropertyListener;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRuleManager;
import com.alibaba.csp.sentinel.util.AssertUtil;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** Feeds the flow rule manager from a data source, and tells when each document took effect. */
final class Enforcement {
  private record Applied(double count, long nanoTime) {}

  private final BlockingQueue<Applied> applied = new LinkedBlockingQueue<>();

  Enforcement(ReadableDataSource<String, List<FlowRule>> source) {
    FlowRuleManager.register2Property(source.getProperty());
    // Listeners run in the order they were added, so this one follows the manager's.
    source
        .getProperty()
        .addListener(
            new SimplePropertyListener<>() {
              @Override
              public void configUpdate(List<FlowRule> rules) {
                if (rules != null && !rules.isEmpty()) {
                  applied.add(new Applied(rules.get(0).getCount(), System.nanoTime()));
                }
              }
            });
  }

  /** Waits for the 1 KB document with this count, and returns the time it came into force. */
  long nanoTimeOf(int count) throws InterruptedException {
    Applied next;
    do {
      next = applied.poll(40, TimeUnit.SECONDS);
      AssertUtil.assertState(next != null, "the document never arrived");
    } while (next.count() != count);
    FlowDocument.checkInForce(FlowDocument.RULES_IN_1_KB, count);
    return next.nanoTime();
  }
}
