package rulecast.peers;

import com.alibaba.csp.sentinel.cluster.TokenResultStatus;
import com.alibaba.csp.sentinel.cluster.client.ClientConstants;
import com.alibaba.csp.sentinel.cluster.client.ClusterTokenClient;
import com.alibaba.csp.sentinel.cluster.client.DefaultClusterTokenClient;
import com.alibaba.csp.sentinel.cluster.client.config.ClusterClientAssignConfig;
import com.alibaba.csp.sentinel.cluster.client.config.ClusterClientConfigManager;
import com.alibaba.csp.sentinel.init.InitExecutor;
import com.alibaba.csp.sentinel.util.AssertUtil;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.locks.LockSupport;

/** Sentinel's token clients, each with its own connection. Times are the wall clock's, in µs. */
final class Clients {
  private static final long WARM_UP = 4_000_000;
  private static final long CONNECT_WITHIN = 30_000_000;

  /** A call blocks its thread, so this many may wait at once. */
  private static final int THREADS = 64;

  private record Arrival(long at, int instance) {
    static Arrival parse(String line) {
      String[] words = line.split(" ");
      return new Arrival(Long.parseLong(words[0]), Integer.parseInt(words[1]));
    }
  }

  private record Decision(long at, long nanos, boolean passed) {}

  private final List<ClusterTokenClient> clients = new ArrayList<>();
  private final long total;

  Clients(String address, long total, int instances) throws Exception {
    this.total = total;
    String[] parts = address.split(":");
    InitExecutor.doInit();
    ClusterClientConfigManager.applyNewAssignConfig(
        new ClusterClientAssignConfig(parts[0], Integer.parseInt(parts[1])));
    long deadline = now() + CONNECT_WITHIN;
    while (clients.size() < instances) {
      ClusterTokenClient client = new DefaultClusterTokenClient();
      client.start();
      while (client.getState() != ClientConstants.CLIENT_STATUS_STARTED) {
        AssertUtil.assertState(now() < deadline, "no connection");
        Thread.sleep(10);
      }
      clients.add(client);
    }
  }

  ClusterTokenClient first() {
    return clients.get(0);
  }

  void run(String work, PrintStream out) throws Exception {
    long warm = now() + WARM_UP;
    for (int turn = 0; now() < warm; turn++) {
      decide(turn % clients.size(), Main.OPEN);
    }
    out.println("ready");
    List<Arrival> arrivals =
        new BufferedReader(new InputStreamReader(System.in)).lines().map(Arrival::parse).toList();
    List<Decision> decisions =
        switch (work) {
          case "replay" -> replay(arrivals);
          case "time" -> time(arrivals);
          default -> throw new IllegalArgumentException("the works are serve, replay and time");
        };
    decisions.forEach(one -> out.println(one.at() + " " + one.nanos() + " " + one.passed()));
    out.println("done");
  }

  private List<Decision> replay(List<Arrival> arrivals) throws Exception {
    ExecutorService threads = Executors.newFixedThreadPool(THREADS);
    List<Future<Decision>> calls = new ArrayList<>(arrivals.size());
    for (Arrival arrival : arrivals) {
      while (now() < arrival.at()) {
        LockSupport.parkNanos((arrival.at() - now()) * 1000);
      }
      calls.add(threads.submit(() -> decide(arrival.instance(), total)));
    }
    List<Decision> decisions = new ArrayList<>();
    for (Future<Decision> call : calls) {
      decisions.add(call.get());
    }
    return decisions;
  }

  private List<Decision> time(List<Arrival> arrivals) {
    long end = arrivals.get(arrivals.size() - 1).at();
    List<Decision> decisions = new ArrayList<>(arrivals.size());
    while (now() < end) {
      if (now() >= arrivals.get(decisions.size()).at()) {
        decisions.add(decide(0, total));
      }
    }
    return decisions;
  }

  /** A call that times out passes, as it would by Sentinel's fallback to the whole count. */
  private Decision decide(int instance, long flowId) {
    long began = System.nanoTime();
    int status = clients.get(instance).requestToken(flowId, 1, false).getStatus();
    long nanos = System.nanoTime() - began;
    return switch (status) {
      case TokenResultStatus.OK, TokenResultStatus.FAIL -> new Decision(now(), nanos, true);
      case TokenResultStatus.BLOCKED -> new Decision(now(), nanos, false);
      default -> throw new IllegalStateException("the server answered " + status);
    };
  }

  private static long now() {
    Instant now = Instant.now();
    return now.getEpochSecond() * 1_000_000 + now.getNano() / 1000;
  }
}
