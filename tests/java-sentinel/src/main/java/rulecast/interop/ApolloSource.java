package rulecast.interop;

import com.alibaba.csp.sentinel.datasource.ReadableDataSource;
import com.alibaba.csp.sentinel.datasource.apollo.ApolloDataSource;
import com.alibaba.csp.sentinel.property.SimplePropertyListener;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRuleManager;
import com.alibaba.fastjson.JSON;
import java.io.IOException;
import java.io.PrintStream;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;

/** Sentinel's source for Apollo. The access key's secret is in APOLLO_ACCESS_KEY_SECRET. */
public final class ApolloSource {
  private ApolloSource() {}

  static ReadableDataSource<String, List<FlowRule>> open(int port, String key) {
    System.setProperty("app.id", "rules");
    System.setProperty("apollo.meta", "http://127.0.0.1:" + port);
    System.setProperty("apollo.cache-dir", System.getProperty("csp.sentinel.log.dir"));
    return new ApolloDataSource<>(
        "application", key, "[]", text -> JSON.parseArray(text, FlowRule.class));
  }

  /**
   * Takes PORT and KEY. Until its input ends, it prints the first rule's count and the time, in
   * microseconds since 1970, whenever rules have been loaded.
   */
  public static void main(String[] args) throws IOException {
    PrintStream out = System.out;
    System.setOut(System.err);
    var property = open(Integer.parseInt(args[0]), args[1]).getProperty();
    property.addListener(
        new SimplePropertyListener<List<FlowRule>>() {
          @Override
          public void configUpdate(List<FlowRule> rules) {
            FlowRuleManager.loadRules(rules);
            long micros = ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
            out.println((int) rules.get(0).getCount() + " " + micros);
          }
        });
    System.in.readAllBytes();
    System.exit(0);
  }
}
