package rulecast.interop;

import com.alibaba.nacos.api.NacosFactory;
import com.alibaba.nacos.api.PropertyKeyConst;
import com.alibaba.nacos.api.config.ConfigService;
import com.alibaba.nacos.api.config.listener.AbstractListener;
import com.alibaba.nacos.api.exception.NacosException;
import com.alibaba.nacos.api.naming.NamingService;
import java.io.IOException;
import java.util.Properties;

/** Has Nacos's own client make each kind of request, signed with an access key. */
final class SignedNacos {
  private static final String GROUP = "SENTINEL_GROUP";

  private SignedNacos() {}

  /** The input has the client's properties, its system properties, and a dataId and a service. */
  static void request() throws IOException, NacosException {
    Properties properties = new Properties();
    properties.load(System.in);
    System.getProperties().putAll(properties);
    // Otherwise the environment could name another server, namespace or key.
    properties.setProperty(PropertyKeyConst.IS_USE_ENDPOINT_PARSING_RULE, "false");
    properties.setProperty(PropertyKeyConst.IS_USE_CLOUD_NAMESPACE_PARSING, "false");
    properties.setProperty(PropertyKeyConst.IS_USE_RAM_INFO_PARSING, "false");

    String dataId = properties.getProperty("dataId");
    ConfigService configs = NacosFactory.createConfigService(properties);
    configs.addListener(
        dataId,
        GROUP,
        new AbstractListener() {
          @Override
          public void receiveConfigInfo(String text) {}
        });
    configs.getConfig(dataId, GROUP, 10_000);
    configs.publishConfig(dataId, GROUP, "[]");

    String service = properties.getProperty("service");
    NamingService naming = NacosFactory.createNamingService(properties);
    naming.registerInstance(service, GROUP, "127.0.0.1", 1);
    naming.getAllInstances(service, GROUP, false);
  }
}
