package rulecast.interop;

import com.alibaba.csp.sentinel.datasource.Converter;
import com.alibaba.csp.sentinel.datasource.ReadableDataSource;
import com.alibaba.csp.sentinel.datasource.consul.ConsulDataSource;
import com.alibaba.csp.sentinel.datasource.redis.RedisDataSource;
import com.alibaba.csp.sentinel.datasource.redis.config.RedisConnectionConfig.Builder;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRuleManager;
import com.alibaba.fastjson.JSON;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.List;

/** Follows one key with Sentinel's own data source, and prints the flow rules in force. */
final class FollowRules {
  private static final String HOST = "127.0.0.1";
  private static final int WAIT_SECONDS = 10;

  private FollowRules() {}

  /** Prints them as one line for each line of the input, until that ends. */
  static void follow(String store, int port, String key, PrintStream out) throws IOException {
    FlowRuleManager.register2Property(source(store, port, key).getProperty());
    for (int next = System.in.read(); next != -1; next = System.in.read()) {
      out.write(JSON.toJSONString(FlowRuleManager.getRules()).getBytes(StandardCharsets.UTF_8));
      out.println();
    }
  }

  private static ReadableDataSource<String, List<FlowRule>> source(
      String store, int port, String key) {
    Converter<String, List<FlowRule>> parser = text -> JSON.parseArray(text, FlowRule.class);
    if (store.equals("apollo")) {
      return ApolloSource.open(port, key);
    }
    if (store.equals("consul")) {
      return new ConsulDataSource<>(HOST, port, key, WAIT_SECONDS, parser);
    }
    Builder redis =
        switch (store) {
          case "redis_sentinel" -> Builder.redisSentinel(HOST, port, "main");
          case "redis_cluster" -> Builder.redisCluster(HOST, port);
          default -> Builder.redis(HOST, port);
        };
    return new RedisDataSource<>(redis.build(), key, key, parser);
  }
}
