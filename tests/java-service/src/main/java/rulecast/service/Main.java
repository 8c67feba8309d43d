package rulecast.service;

import com.alibaba.csp.sentinel.Entry;
import com.alibaba.csp.sentinel.EntryType;
import com.alibaba.csp.sentinel.SphU;
import com.alibaba.csp.sentinel.Tracer;
import com.alibaba.csp.sentinel.context.ContextUtil;
import com.alibaba.csp.sentinel.datasource.FileRefreshableDataSource;
import com.alibaba.csp.sentinel.init.InitExecutor;
import com.alibaba.csp.sentinel.slots.block.BlockException;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRuleManager;
import com.alibaba.fastjson.JSON;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/**
 * A service that knows nothing of Rulecast. With an argument, it reads its flow rules from that
 * file. It answers each line of its input with one line:
 *
 * <ul>
 *   <li>{@code load RESOURCE RATE} starts so many calls a second.
 *   <li>{@code counts RESOURCE} gives how many of those have passed, and how many were blocked.
 *   <li>{@code call TIMES RESOURCE ORIGIN ARGUMENT} makes calls, and gives how many passed. Those
 *       with the argument {@code fail} end in an error.
 * </ul>
 */
public final class Main {
  private static final Map<String, AtomicLong> PASSED = new ConcurrentHashMap<>();
  private static final Map<String, AtomicLong> BLOCKED = new ConcurrentHashMap<>();
  private static final ScheduledExecutorService LOADS = Executors.newScheduledThreadPool(2);

  private Main() {}

  public static void main(String[] arguments) throws IOException {
    if (arguments.length > 0) {
      FlowRuleManager.register2Property(
          new FileRefreshableDataSource<>(
                  arguments[0], text -> JSON.parseArray(text, FlowRule.class))
              .getProperty());
    }
    InitExecutor.doInit();
    BufferedReader input =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = input.readLine()) != null; ) {
      System.out.println("> " + answer(line.split(" ")));
    }
    System.exit(0);
  }

  private static String answer(String[] words) {
    switch (words[0]) {
      case "load" -> {
        Runnable call =
            () -> count(passes(words[1], "", "") ? PASSED : BLOCKED, words[1]).incrementAndGet();
        long pause = 1_000_000 / Long.parseLong(words[2]);
        LOADS.scheduleAtFixedRate(call, 0, pause, TimeUnit.MICROSECONDS);
        return "";
      }
      case "call" -> {
        int passed = 0;
        for (int left = Integer.parseInt(words[1]); left > 0; left--) {
          passed += passes(words[2], words[3], words[4]) ? 1 : 0;
        }
        return String.valueOf(passed);
      }
      default -> {
        return count(PASSED, words[1]) + " " + count(BLOCKED, words[1]);
      }
    }
  }

  private static AtomicLong count(Map<String, AtomicLong> counts, String resource) {
    return counts.computeIfAbsent(resource, name -> new AtomicLong());
  }

  private static boolean passes(String resource, String origin, String argument) {
    ContextUtil.enter("web", origin);
    try {
      Entry entry = SphU.entry(resource, EntryType.IN, 1, argument);
      if (argument.equals("fail")) {
        Tracer.traceEntry(new IllegalStateException(), entry);
      }
      entry.exit(1, argument);
      return true;
    } catch (BlockException blocked) {
      return false;
    } finally {
      ContextUtil.exit();
    }
  }
}
