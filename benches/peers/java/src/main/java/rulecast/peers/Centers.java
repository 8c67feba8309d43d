package rulecast.peers;

import com.alibaba.csp.sentinel.config.SentinelConfig;
import com.alibaba.csp.sentinel.datasource.ReadableDataSource;
import com.alibaba.csp.sentinel.datasource.consul.ConsulDataSource;
import com.alibaba.csp.sentinel.datasource.etcd.EtcdConfig;
import com.alibaba.csp.sentinel.datasource.etcd.EtcdDataSource;
import com.alibaba.csp.sentinel.datasource.nacos.NacosDataSource;
import com.alibaba.csp.sentinel.datasource.redis.RedisDataSource;
import com.alibaba.csp.sentinel.datasource.redis.config.RedisConnectionConfig;
import com.alibaba.csp.sentinel.datasource.zookeeper.ZookeeperDataSource;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.util.AssertUtil;
import com.alibaba.nacos.api.NacosFactory;
import com.alibaba.nacos.api.PropertyKeyConst;
import com.alibaba.nacos.api.config.ConfigService;
import com.ecwid.consul.v1.ConsulClient;
import io.etcd.jetcd.ByteSequence;
import io.etcd.jetcd.Client;
import io.etcd.jetcd.KV;
import io.lettuce.core.RedisClient;
import io.lettuce.core.ScriptOutputType;
import io.lettuce.core.api.sync.RedisCommands;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.retry.RetryOneTime;

/** The time from a second client's publish to the rules being in force, for each center. */
final class Centers {
  private interface Publisher {
    void publish(String text) throws Exception;
  }

  private static final String KEY = "java-peer-" + UUID.randomUUID();
  private static final String NACOS_GROUP = "SENTINEL_GROUP";
  private static final String SET_AND_PUBLISH =
      "redis.call('SET', KEYS[1], ARGV[1]) return redis.call('PUBLISH', KEYS[1], ARGV[1])";
  private static final int CONSUL_WAIT_SECONDS = 10;
  private static final long PAUSE_MILLIS = 20;
  private static final int WARM_UP_PUBLISHES = 200;

  private Centers() {}

  static double nacos(String server, long millis) throws Exception {
    // The client otherwise holds itself to five reads of a key a second.
    System.setProperty("limitTime", "1000000");
    Properties properties = new Properties();
    properties.setProperty(PropertyKeyConst.SERVER_ADDR, required(server));
    // Otherwise the environment could name another server or namespace.
    properties.setProperty(PropertyKeyConst.IS_USE_ENDPOINT_PARSING_RULE, "false");
    properties.setProperty(PropertyKeyConst.IS_USE_CLOUD_NAMESPACE_PARSING, "false");
    ConfigService client = NacosFactory.createConfigService(properties);
    return medianMillis(
        new NacosDataSource<>(properties, NACOS_GROUP, KEY, FlowDocument::parse),
        text -> AssertUtil.assertState(client.publishConfig(KEY, NACOS_GROUP, text), "refused"),
        millis);
  }

  static double etcd(String server, long millis) throws Exception {
    String endpoint = "http://" + required(server);
    SentinelConfig.setConfig(EtcdConfig.END_POINTS, endpoint);
    KV client = Client.builder().endpoints(endpoint).build().getKVClient();
    ByteSequence key = ByteSequence.from(KEY, StandardCharsets.UTF_8);
    // The source's first read has no timeout, so find out here that the server is down.
    client.get(key).get(10, TimeUnit.SECONDS);
    return medianMillis(
        new EtcdDataSource<>(KEY, FlowDocument::parse),
        text ->
            client
                .put(key, ByteSequence.from(text, StandardCharsets.UTF_8))
                .get(10, TimeUnit.SECONDS),
        millis);
  }

  static double zookeeper(String server, long millis) throws Exception {
    CuratorFramework client =
        CuratorFrameworkFactory.newClient(required(server), new RetryOneTime(100));
    client.start();
    String path = client.create().forPath("/" + KEY, new byte[0]);
    return medianMillis(
        new ZookeeperDataSource<>(server, path, FlowDocument::parse),
        text -> client.setData().forPath(path, text.getBytes(StandardCharsets.UTF_8)),
        millis);
  }

  static double redis(String server, long millis) throws Exception {
    URI address = URI.create("redis://" + required(server));
    RedisCommands<String, String> client = RedisClient.create(address.toString()).connect().sync();
    RedisConnectionConfig config =
        RedisConnectionConfig.Builder.redis(address.getHost(), address.getPort()).build();
    return medianMillis(
        new RedisDataSource<>(config, KEY, KEY, FlowDocument::parse),
        text -> client.eval(SET_AND_PUBLISH, ScriptOutputType.INTEGER, new String[] {KEY}, text),
        millis);
  }

  static double consul(String server, long millis) throws Exception {
    URI address = URI.create("http://" + required(server));
    ConsulClient client = new ConsulClient(address.getHost(), address.getPort());
    client.setKVValue(KEY, "[]");
    return medianMillis(
        new ConsulDataSource<>(
            address.getHost(), address.getPort(), KEY, CONSUL_WAIT_SECONDS, FlowDocument::parse),
        text -> client.setKVValue(KEY, text),
        millis);
  }

  private static String required(String server) {
    AssertUtil.notNull(server, "this work needs HOST:PORT");
    return server;
  }

  private static double medianMillis(
      ReadableDataSource<String, List<FlowRule>> source, Publisher publisher, long millis)
      throws Exception {
    Enforcement enforcement = new Enforcement(source);
    // A burst without pauses compiles the clients' code, and outlasts the set-up of the watch.
    for (int count = 1; count <= WARM_UP_PUBLISHES; count++) {
      publisher.publish(FlowDocument.write(FlowDocument.RULES_IN_1_KB, count));
    }
    Samples.Step publish =
        count -> {
          String text = FlowDocument.write(FlowDocument.RULES_IN_1_KB, count);
          Thread.sleep(PAUSE_MILLIS);
          long start = System.nanoTime();
          publisher.publish(text);
          return enforcement.nanoTimeOf(count) - start;
        };
    return new Samples(publish).warmMedianMillis(millis);
  }
}
