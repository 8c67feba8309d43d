package rulecast.peers;

import java.io.PrintStream;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.Options;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.TimeValue;
import org.openjdk.jmh.runner.options.VerboseMode;

/** Measures one work on Java Sentinel and prints the figure as a line of JSON. */
public final class Main {
  private record Figure(double value, String unit) {}

  private Main() {}

  public static void main(String[] args) {
    // Sentinel prints its logging set-up on standard output.
    PrintStream out = System.out;
    System.setOut(System.err);
    // Exits explicitly, since the centers' clients leave threads running.
    try {
      Figure figure = measure(args[0], Long.parseLong(args[1]), args.length > 2 ? args[2] : null);
      if (figure != null) {
        out.printf(
            Locale.ROOT,
            "{\"work\":\"%s\",\"peer\":\"Java Sentinel 1.8.10\",\"value\":%.3f,\"unit\":\"%s\"}%n",
            args[0],
            figure.value(),
            figure.unit());
      }
      System.exit(0);
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
  }

  private static Figure measure(String work, long millis, String server) throws Exception {
    return switch (work) {
      case "entry" -> calls(Calls.OpenQps.class, 1, millis);
      case "entry-2-threads" -> calls(Calls.OpenQps.class, 2, millis);
      case "blocked" -> calls(Calls.Blocked.class, 1, millis);
      case "many-resources" -> calls(Calls.ManyResources.class, 1, millis);
      case "breaker" -> calls(Calls.Breaker.class, 1, millis);
      case "hot-param" -> calls(Calls.HotParam.class, 1, millis);
      case "warm-up" -> calls(Calls.WarmUp.class, 1, millis);
      case "queueing" -> calls(Calls.Queueing.class, 1, millis);
      case "concurrency" -> calls(Calls.Concurrency.class, 1, millis);
      case "regex" -> calls(Calls.Regex.class, 1, millis);
      case "origins" -> calls(Calls.Origins.class, 1, millis);
      case "all-kinds" -> calls(Calls.AllKinds.class, 1, millis);
      case "routes" -> calls(Traffic.Routes.class, 1, millis);
      case "ruled-routes" -> calls(Traffic.RuledRoutes.class, 1, millis);
      case "users" -> calls(Traffic.Users.class, 1, millis);
      case "scan" -> calls(Traffic.Scan.class, 1, millis);
      case "memory" -> new Figure(Memory.bytesPerResource(), "bytes");
      case "load-10k" -> new Figure(Load.medianMillis(10_000, millis), "ms");
      case "load-100k" -> new Figure(Load.medianMillis(100_000, millis), "ms");
      case "file-to-enforced" -> new Figure(FileReload.medianMillis(millis), "ms");
      case "center-nacos" -> new Figure(Centers.nacos(server, millis), "ms");
      case "center-etcd" -> new Figure(Centers.etcd(server, millis), "ms");
      case "center-zk" -> new Figure(Centers.zookeeper(server, millis), "ms");
      case "center-redis" -> new Figure(Centers.redis(server, millis), "ms");
      case "center-consul" -> new Figure(Centers.consul(server, millis), "ms");
      default -> null;
    };
  }

  private static Figure calls(Class<?> benchmark, int threads, long millis)
      throws ReflectiveOperationException, RunnerException {
    SentinelClock.startCaching();
    Options options =
        new OptionsBuilder()
            .include(benchmark.getCanonicalName() + ".call")
            .mode(Mode.AverageTime)
            .timeUnit(TimeUnit.NANOSECONDS)
            .threads(threads)
            .forks(0)
            .warmupIterations(6)
            .warmupTime(TimeValue.milliseconds(Math.max(500, millis / 4)))
            .measurementIterations(3)
            .measurementTime(TimeValue.milliseconds(millis / 3))
            .shouldFailOnError(true)
            .verbosity(VerboseMode.SILENT)
            .build();
    double nanos = new Runner(options).runSingle().getPrimaryResult().getStatistics().getMin();
    SentinelClock.checkCaching();
    return new Figure(nanos, "ns");
  }
}
