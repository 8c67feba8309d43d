package rulecast.peers;

import com.alibaba.csp.sentinel.EntryType;
import com.alibaba.csp.sentinel.SphU;
import com.alibaba.csp.sentinel.context.ContextUtil;
import com.alibaba.csp.sentinel.slots.block.BlockException;
import java.util.Arrays;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.UUID;
import java.util.stream.IntStream;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;

/** The per-call works whose names come in no order, as JMH benchmarks. */
public final class Traffic {
  private static final int PICKS = 1 << 20;

  private Traffic() {}

  private static String route(int number) {
    return "GET:/api/v2/tenants/{tenant}/projects/{project}/collection-" + number + "/{id}";
  }

  private static String[] routes(int count) {
    return IntStream.range(0, count).mapToObj(Traffic::route).toArray(String[]::new);
  }

  /** Uniform picks from splitmix64, as Rulecast's side makes them. */
  private static <T> Cycle<T> shuffled(T[] values, long seed) {
    SplittableRandom random = new SplittableRandom(seed);
    T[] picks = Arrays.copyOf(values, PICKS);
    Arrays.setAll(picks, i -> values[(int) (random.nextDouble() * values.length)]);
    return new Cycle<>(picks);
  }

  /** Long names, and no rules. */
  public static class Routes extends Calls.Passing {
    private final Cycle<String> resources = shuffled(routes(400), 1);

    @Benchmark
    public void call() throws BlockException {
      SphU.entry(resources.next()).exit();
    }
  }

  /** The same with a flow rule and a breaker on each, and tens of callers. */
  public static class RuledRoutes extends Calls.Passing {
    private final Cycle<String> resources = shuffled(routes(400), 1);
    private final Cycle<String> origins = shuffled(Rules.numbered("caller-service-", 20), 2);

    @Setup
    public void loadRules() {
      Rules.loadOpenQps(routes(400));
      Rules.loadBreakers(routes(400));
    }

    @Benchmark
    public void call() throws BlockException {
      ContextUtil.enter("web", origins.next());
      SphU.entry(resources.next()).exit();
      ContextUtil.exit();
    }
  }

  /** A limit for each of many users with long ids. */
  public static class Users extends Calls.Passing {
    private final Cycle<Object[]> arguments = shuffled(ids(), 3);

    private static Object[][] ids() {
      Random random = new Random(4);
      Object[][] ids = new Object[100_000][];
      Arrays.setAll(ids, i -> new Object[] {"user-" + new UUID(random.nextLong(), i)});
      return ids;
    }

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

  /** Ever more names that no rule covers. Sentinel counts the first 6,000, and no others. */
  @State(Scope.Benchmark)
  public static class Scan {
    private final Cycle<String> resources = new Cycle<>(Rules.numbered("/wp-admin/probe-", PICKS));

    @Setup
    public void loadRules() throws BlockException {
      Rules.loadOpenQps(Rules.RESOURCE);
      // A first call copies Sentinel's whole table, and these would use up the warm-up.
      for (int i = 0; i < 10_000; i++) {
        call();
      }
    }

    @Benchmark
    public void call() throws BlockException {
      SphU.entry(resources.next()).exit();
    }
  }
}
