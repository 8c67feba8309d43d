package rulecast.interop;

import com.alibaba.csp.sentinel.adapter.gateway.common.api.ApiDefinition;
import com.alibaba.csp.sentinel.adapter.gateway.common.api.ApiPathPredicateItem;
import com.alibaba.csp.sentinel.adapter.gateway.common.api.ApiPredicateItem;
import com.alibaba.csp.sentinel.adapter.gateway.common.api.GatewayApiDefinitionManager;
import com.alibaba.csp.sentinel.adapter.gateway.common.rule.GatewayFlowRule;
import com.alibaba.csp.sentinel.adapter.gateway.common.rule.GatewayRuleManager;
import com.alibaba.csp.sentinel.slots.block.authority.AuthorityRule;
import com.alibaba.csp.sentinel.slots.block.authority.AuthorityRuleManager;
import com.alibaba.csp.sentinel.slots.block.degrade.DegradeRule;
import com.alibaba.csp.sentinel.slots.block.degrade.DegradeRuleManager;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRuleManager;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowRuleManager;
import com.alibaba.csp.sentinel.slots.system.SystemRule;
import com.alibaba.csp.sentinel.slots.system.SystemRuleManager;
import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import com.alibaba.fastjson.TypeReference;
import com.alibaba.fastjson.serializer.SerializerFeature;
import com.alibaba.nacos.api.exception.NacosException;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;

/** Loads a rule document into Sentinel's own rule manager and prints what the manager kept. */
public final class LoadRules {
  private LoadRules() {}

  public static void main(String[] args) throws IOException, NacosException {
    if (List.of(args).equals(List.of("signed-nacos"))) {
      SignedNacos.request();
      System.exit(0);
    }
    if (args.length != 2 && args.length != 3) {
      exitWithUsage();
    }
    // Sentinel prints its logging set-up on standard output.
    PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    System.setOut(System.err);

    if (args.length == 3) {
      FollowRules.follow(args[0], Integer.parseInt(args[1]), args[2], out);
      System.exit(0);
    }
    List<?> rules = load(args[0], Files.readString(Path.of(args[1])));
    out.println(JSON.toJSONString(rules, SerializerFeature.DisableCircularReferenceDetect));
    System.exit(0);
  }

  private static List<?> load(String kind, String text) {
    switch (kind) {
      case "flow":
        FlowRuleManager.loadRules(JSON.parseObject(text, new TypeReference<List<FlowRule>>() {}));
        return FlowRuleManager.getRules();
      case "degrade":
        DegradeRuleManager.loadRules(
            JSON.parseObject(text, new TypeReference<List<DegradeRule>>() {}));
        return DegradeRuleManager.getRules();
      case "param-flow":
        ParamFlowRuleManager.loadRules(
            JSON.parseObject(text, new TypeReference<List<ParamFlowRule>>() {}));
        return ParamFlowRuleManager.getRules();
      case "system":
        SystemRuleManager.loadRules(
            JSON.parseObject(text, new TypeReference<List<SystemRule>>() {}));
        return SystemRuleManager.getRules();
      case "authority":
        AuthorityRuleManager.loadRules(
            JSON.parseObject(text, new TypeReference<List<AuthorityRule>>() {}));
        return AuthorityRuleManager.getRules();
      case "gw-flow":
        GatewayRuleManager.loadRules(
            JSON.parseObject(text, new TypeReference<Set<GatewayFlowRule>>() {}));
        return List.copyOf(GatewayRuleManager.getRules());
      case "gw-api-group":
        GatewayApiDefinitionManager.loadApiDefinitions(
            JSON.parseArray(text, JSONObject.class).stream()
                .map(LoadRules::apiGroup)
                .collect(Collectors.toSet()));
        return List.copyOf(GatewayApiDefinitionManager.getApiDefinitions());
      default:
        exitWithUsage();
        return List.of();
    }
  }

  /** Its items are of an interface, so fastjson must be told their class. */
  private static ApiDefinition apiGroup(JSONObject group) {
    Set<ApiPredicateItem> items =
        Set.copyOf(group.getJSONArray("predicateItems").toJavaList(ApiPathPredicateItem.class));
    return new ApiDefinition(group.getString("apiName")).setPredicateItems(items);
  }

  private static void exitWithUsage() {
    System.err.println("usage: run KIND FILE");
    System.err.println("       run redis|redis_sentinel|redis_cluster|consul|apollo PORT KEY");
    System.err.println("       run signed-nacos");
    System.exit(2);
  }
}
