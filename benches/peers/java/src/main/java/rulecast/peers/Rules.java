package rulecast.peers;

import com.alibaba.csp.sentinel.slots.block.RuleConstant;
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
import com.alibaba.csp.sentinel.util.AssertUtil;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** The rules that several works share. */
final class Rules {
  static final String RESOURCE = "GET:/api/orders";
  static final String RESOURCE_PREFIX = "GET:/api/resource-";
  static final int MANY = 5_000;

  /** A threshold that nothing reaches. */
  static final double OPEN = 1e9;

  private Rules() {}

  static String[] numbered(String prefix, int count) {
    return IntStream.range(0, count).mapToObj(i -> prefix + i).toArray(String[]::new);
  }

  static FlowRule openQps(String resource) {
    return new FlowRule(resource).setCount(OPEN);
  }

  static void loadFlow(FlowRule... rules) {
    FlowRuleManager.loadRules(List.of(rules));
    AssertUtil.assertState(FlowRuleManager.getRules().size() == rules.length, "rule refused");
  }

  static void loadOpenQps(String... resources) {
    loadFlow(Arrays.stream(resources).map(Rules::openQps).toArray(FlowRule[]::new));
  }

  static void loadBreakers(String... resources) {
    DegradeRuleManager.loadRules(Arrays.stream(resources).map(Rules::breaker).toList());
    AssertUtil.assertState(DegradeRuleManager.hasConfig(resources[0]), "breaker refused");
  }

  private static DegradeRule breaker(String resource) {
    return new DegradeRule(resource)
        .setGrade(RuleConstant.DEGRADE_GRADE_EXCEPTION_RATIO)
        .setCount(0.5)
        .setTimeWindow(10);
  }

  static void loadOpenParam() {
    ParamFlowRuleManager.loadRules(
        List.of(new ParamFlowRule(RESOURCE).setParamIdx(0).setCount(OPEN)));
    AssertUtil.assertState(ParamFlowRuleManager.hasRules(RESOURCE), "param rule refused");
  }

  static void loadOpenSystem() {
    SystemRule rule = new SystemRule();
    rule.setQps(OPEN);
    SystemRuleManager.loadRules(List.of(rule));
    AssertUtil.assertState(SystemRuleManager.getCheckSystemStatus(), "system rule refused");
  }

  static void loadAllowList(String origins) {
    AuthorityRule rule = new AuthorityRule().setStrategy(RuleConstant.AUTHORITY_WHITE);
    rule.setResource(RESOURCE).setLimitApp(origins);
    AuthorityRuleManager.loadRules(List.of(rule));
    AssertUtil.assertState(AuthorityRuleManager.hasConfig(RESOURCE), "allow-list refused");
  }
}
