package rulecast.peers;

import com.alibaba.csp.sentinel.EntryType;
import com.alibaba.csp.sentinel.SphU;
import com.alibaba.csp.sentinel.context.ContextUtil;
import com.alibaba.csp.sentinel.node.ClusterNode;
import com.alibaba.csp.sentinel.slots.block.BlockException;
import com.alibaba.csp.sentinel.slots.block.RuleConstant;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRuleManager;
import com.alibaba.csp.sentinel.slots.clusterbuilder.ClusterBuilderSlot;
import com.alibaba.csp.sentinel.util.AssertUtil;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;

/** The per-call works, as JMH benchmarks. */
public final class Calls {
  private static final String CONTEXT = "web";

  private Calls() {}

  /** A work whose calls all pass: a block is thrown, and fails the run. */
  @State(Scope.Benchmark)
  public abstract static class Passing {
    /** Sentinel also lets calls through on an internal error, but does not count those. */
    @TearDown
    public void checkCounted() {
      AssertUtil.assertState(!ClusterBuilderSlot.getClusterNodeMap().isEmpty(), "nothing entered");
      for (ClusterNode node : ClusterBuilderSlot.getClusterNodeMap().values()) {
        AssertUtil.assertState(
            node.totalPass() > 0 && node.totalSuccess() > 0, "calls not counted");
      }
    }
  }

  /** One open QPS rule. */
  public static class OpenQps extends Passing {

    @Setup
    public void loadRules() {
      Rules.loadOpenQps(Rules.RESOURCE);
    }

    @Benchmark
    public void call() throws BlockException {
      SphU.entry(Rules.RESOURCE).exit();
    }
  }

  /** A QPS rule with count 0. */
  @State(Scope.Benchmark)
  public static class Blocked {
    @Setup
    public void loadRules() {
      Rules.loadFlow(new FlowRule(Rules.RESOURCE).setCount(0));
    }

    @Benchmark
    public BlockException call() {
      try {
        SphU.entry(Rules.RESOURCE).exit();
      } catch (BlockException blocked) {
        return blocked;
      }
      throw new IllegalStateException("a call passed");
    }
  }

  /** Many resources in turn, each with an open rule. */
  public static class ManyResources extends Passing {
    private final String[] names = Rules.numbered(Rules.RESOURCE_PREFIX, Rules.MANY);
    private final Cycle<String> resources = new Cycle<>(names);

    @Setup
    public void loadRules() throws BlockException {
      Rules.loadOpenQps(names);
      // A first call copies Sentinel's whole table, and these would use up the warm-up.
      for (String name : names) {
        SphU.entry(name).exit();
      }
    }

    @Benchmark
    public void call() throws BlockException {
      SphU.entry(resources.next()).exit();
    }
  }

  /** A closed error-ratio breaker. */
  public static class Breaker extends Passing {

    @Setup
    public void loadRules() {
      Rules.loadBreakers(Rules.RESOURCE);
    }

    @Benchmark
    public void call() throws BlockException {
      SphU.entry(Rules.RESOURCE).exit();
    }
  }

  /** An open param rule over skewed keys. */
  public static class HotParam extends Passing {
    private final Cycle<Object[]> arguments = Cycle.ofSkewedArguments();

    @Setup
    public void loadRules() {
      Rules.loadOpenParam();
    }

    @Benchmark
    public void call() throws BlockException {
      Object[] args = arguments.next();
      SphU.entry(Rules.RESOURCE, EntryType.OUT, 1, args).exit(1, args);
    }
  }

  /** A warm-up rule with about the largest count whose tokens fit an int. */
  public static class WarmUp extends Passing {

    @Setup
    public void loadRules() {
      Rules.loadFlow(
          new FlowRule(Rules.RESOURCE)
              .setCount(2e8)
              .setControlBehavior(RuleConstant.CONTROL_BEHAVIOR_WARM_UP)
              .setWarmUpPeriodSec(10));
    }

    @Benchmark
    public void call() throws BlockException {
      SphU.entry(Rules.RESOURCE).exit();
    }
  }

  /** A queueing rule under which nobody waits. */
  public static class Queueing extends Passing {

    @Setup
    public void loadRules() {
      Rules.loadFlow(
          Rules.openQps(Rules.RESOURCE)
              .setControlBehavior(RuleConstant.CONTROL_BEHAVIOR_RATE_LIMITER)
              .setMaxQueueingTimeMs(500));
    }

    @Benchmark
    public void call() throws BlockException {
      SphU.entry(Rules.RESOURCE).exit();
    }
  }

  /** An open limit on the calls in flight. */
  public static class Concurrency extends Passing {

    @Setup
    public void loadRules() {
      Rules.loadFlow(Rules.openQps(Rules.RESOURCE).setGrade(RuleConstant.FLOW_GRADE_THREAD));
    }

    @Benchmark
    public void call() throws BlockException {
      SphU.entry(Rules.RESOURCE).exit();
    }
  }

  /** An open regex rule, and names that match it in turn. */
  public static class Regex extends Passing {
    private final Cycle<String> resources = new Cycle<>(Rules.numbered(Rules.RESOURCE + "/", 100));

    @Setup
    public void loadRules() {
      FlowRule rule = Rules.openQps(Rules.RESOURCE + "/\\d+");
      rule.setRegex(true);
      Rules.loadFlow(rule);
      AssertUtil.assertState(FlowRuleManager.hasConfig(resources.next()), "no match");
    }

    @Benchmark
    public void call() throws BlockException {
      SphU.entry(resources.next()).exit();
    }
  }

  /** Rules for one origin, for the others and for all; ten origins in turn. */
  public static class Origins extends Passing {
    private final Cycle<String> origins = new Cycle<>(Rules.numbered("app-", 10));

    @Setup
    public void loadRules() {
      FlowRule named = Rules.openQps(Rules.RESOURCE);
      named.setLimitApp("app-0");
      FlowRule others = Rules.openQps(Rules.RESOURCE);
      others.setLimitApp(RuleConstant.LIMIT_APP_OTHER);
      Rules.loadFlow(named, others, Rules.openQps(Rules.RESOURCE));
    }

    @Benchmark
    public void call() throws BlockException {
      ContextUtil.enter(CONTEXT, origins.next());
      SphU.entry(Rules.RESOURCE).exit();
      ContextUtil.exit();
    }
  }

  /** An inbound call under one rule of each kind. */
  public static class AllKinds extends Passing {
    private final Cycle<Object[]> arguments = Cycle.ofSkewedArguments();

    @Setup
    public void loadRules() {
      Rules.loadOpenQps(Rules.RESOURCE);
      Rules.loadBreakers(Rules.RESOURCE);
      Rules.loadOpenParam();
      Rules.loadOpenSystem();
      Rules.loadAllowList("app-0,app-1");
    }

    @Benchmark
    public void call() throws BlockException {
      Object[] args = arguments.next();
      ContextUtil.enter(CONTEXT, "app-0");
      SphU.entry(Rules.RESOURCE, EntryType.IN, 1, args).exit(1, args);
      ContextUtil.exit();
    }
  }
}
