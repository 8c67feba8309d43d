package rulecast.peers;

import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRuleManager;
import com.alibaba.csp.sentinel.util.AssertUtil;
import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.TypeReference;
import java.util.List;
import java.util.StringJoiner;

/** Writes and reads JSON documents of flow rules that all have the same count. */
final class FlowDocument {
  /** The number of rules that makes a document of about 1 KB. */
  static final int RULES_IN_1_KB = 8;

  private FlowDocument() {}

  static String write(int rules, int count) {
    StringJoiner document = new StringJoiner(",", "[", "]");
    for (int i = 0; i < rules; i++) {
      document.add(
          "{\"resource\":\""
              + Rules.RESOURCE_PREFIX
              + i
              + "\",\"limitApp\":\"default\",\"grade\":1,\"count\":"
              + count
              + ",\"strategy\":0,\"controlBehavior\":0,\"clusterMode\":false}");
    }
    return document.toString();
  }

  /** The converter of Sentinel's own examples. */
  static List<FlowRule> parse(String text) {
    return JSON.parseObject(text, new TypeReference<List<FlowRule>>() {});
  }

  static void checkInForce(int rules, int count) {
    List<FlowRule> inForce = FlowRuleManager.getRules();
    AssertUtil.assertState(
        inForce.size() == rules && inForce.stream().allMatch(rule -> rule.getCount() == count),
        "the document is not in force");
  }
}
