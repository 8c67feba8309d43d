package rulecast.peers;

import com.alibaba.csp.sentinel.SphU;
import com.alibaba.csp.sentinel.slots.clusterbuilder.ClusterBuilderSlot;
import com.alibaba.csp.sentinel.util.AssertUtil;
import java.lang.management.ManagementFactory;

/** The heap that an active resource retains, with its name and its rule. */
final class Memory {
  private static final int HALF_SECONDS_IN_A_MINUTE = 120;

  private Memory() {}

  static double bytesPerResource() throws Exception {
    SentinelClock.stop();
    // Pays for Sentinel's start-up before the baseline is taken.
    Rules.loadOpenQps(Rules.RESOURCE);
    SphU.entry(Rules.RESOURCE).exit();
    long before = retainedBytes();

    String[] resources = Rules.numbered(Rules.RESOURCE_PREFIX, Rules.MANY);
    Rules.loadOpenQps(resources);
    for (int round = 0; round < HALF_SECONDS_IN_A_MINUTE; round++) {
      SentinelClock.advance(500);
      for (String resource : resources) {
        SphU.entry(resource).exit();
      }
    }
    long counted = ClusterBuilderSlot.getClusterNode(resources[0]).totalPass();
    AssertUtil.assertState(counted >= HALF_SECONDS_IN_A_MINUTE - 1, "the minute is not full");
    return (double) (retainedBytes() - before) / resources.length;
  }

  private static long retainedBytes() {
    System.gc();
    return ManagementFactory.getMemoryPoolMXBeans().stream()
        .filter(pool -> pool.getCollectionUsage() != null)
        .mapToLong(pool -> pool.getCollectionUsage().getUsed())
        .sum();
  }
}
