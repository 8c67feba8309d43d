package rulecast.peers;

import com.alibaba.csp.sentinel.cluster.TokenResult;
import com.alibaba.csp.sentinel.cluster.TokenResultStatus;
import com.alibaba.csp.sentinel.cluster.client.ClusterTokenClient;
import com.alibaba.csp.sentinel.cluster.flow.rule.ClusterFlowRuleManager;
import com.alibaba.csp.sentinel.cluster.flow.rule.ClusterParamFlowRuleManager;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowRule;
import com.alibaba.fastjson.JSON;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.List;

/** For the tests: a token server with given rules, and one Java client that shares them. */
final class Interop {
  private Interop() {}

  /**
   * Prints the port. For each line {@code FLOW_ID CALLS [INT]} of the input, it then has the client
   * make so many calls, with that argument if there is one, and prints how many passed.
   */
  static void run(int port, String flowRules, String paramRules, PrintStream out) throws Exception {
    int bound = Server.listen(port);
    ClusterFlowRuleManager.loadRules(Server.NAMESPACE, JSON.parseArray(flowRules, FlowRule.class));
    ClusterParamFlowRuleManager.loadRules(
        Server.NAMESPACE, JSON.parseArray(paramRules, ParamFlowRule.class));
    ClusterTokenClient client = new Clients("127.0.0.1:" + bound, 0, 1).first();
    out.println(bound);

    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] words = line.split(" ");
      long id = Long.parseLong(words[0]);
      int passed = 0;
      for (int call = Integer.parseInt(words[1]); call > 0; call--) {
        TokenResult result =
            words.length == 2
                ? client.requestToken(id, 1, false)
                : client.requestParamToken(id, 1, List.of(Integer.valueOf(words[2])));
        passed += result.getStatus() == TokenResultStatus.OK ? 1 : 0;
      }
      out.println(passed);
    }
  }
}
