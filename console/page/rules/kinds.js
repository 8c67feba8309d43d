// The words for the kinds of rule and their fields, in English and Chinese. What the fields are
// comes from the server's tables, and one that has no words here shows under its name.

/**
 * @import { Kind } from "../types.js"
 * @import { Pair } from "../language/index.js"
 */

/**
 * @typedef {object} Words
 * @property {Pair} [label]
 * @property {Pair} [hint]
 * @property {Pair | null} [says] Its part of a rule's summary; null if another field's covers it.
 *   It may hold `{n}`, `{percent}`, `{label}` and the names of the rule's fields.
 * @property {Record<string, Pair>} [choices] By the names of its codes.
 * @property {Record<string, Words>} [by] Other words for a unit, a code's name or a text.
 */

/** @type {Record<string, Words>} */
const RESOURCE = {
  resource: { label: ["Resource", "资源名"], says: null },
  regex: { label: ["The name is a regular expression", "资源名是正则表达式"], says: null },
};

/** @type {Words} */
const GRADE = {
  label: ["Limit by", "阈值类型"],
  choices: {
    qps: ["Rate of calls", "请求速率（QPS）"],
    concurrency: ["Calls in progress", "并发数"],
  },
  says: null,
};

/** @type {Words} */
const COUNT = {
  label: ["Threshold", "阈值"],
  hint: ["For each instance", "按单个实例计算"],
  by: {
    "calls-per-second": { says: ["{n} call a second|{n} calls a second", "每秒 {n} 次"] },
    "calls-in-flight": { says: ["{n} call at once|{n} calls at once", "并发 {n} 个"] },
    calls: {
      says: [
        "{n} call in {durationInSec} s|{n} calls in {durationInSec} s",
        "每 {durationInSec} 秒 {n} 次",
      ],
    },
  },
};

/** @type {Record<string, Words>} */
const OVER_THE_LIMIT = {
  controlBehavior: {
    label: ["Over the limit", "流控效果"],
    choices: {
      reject: ["Reject", "直接拒绝"],
      "warm-up": ["Reject, with warm-up", "预热，超出则拒绝"],
      queue: ["Queue", "排队等待"],
      "warm-up-queue": ["Queue, with warm-up", "预热并排队"],
    },
    says: null,
  },
  warmUpPeriodSec: {
    label: ["Warm-up (s)", "预热时长（秒）"],
    says: ["warms up over {n} s", "预热 {n} 秒"],
  },
  maxQueueingTimeMs: {
    label: ["Longest wait (ms)", "最长排队时间（毫秒）"],
    says: ["queues for up to {n} ms", "最多排队 {n} 毫秒"],
  },
};

/** @type {Record<string, Words>} */
const CLUSTER = {
  clusterMode: { label: ["Cluster mode", "集群模式"], says: ["cluster mode", "集群模式"] },
  clusterConfig: { label: ["Cluster settings", "集群配置"], says: null },
  "clusterConfig.flowId": { label: ["Id in the cluster", "集群规则 ID"] },
  "clusterConfig.thresholdType": {
    label: ["The threshold is for", "集群阈值模式"],
    choices: {
      "per-instance": ["Each instance", "单机均摊"],
      global: ["The whole cluster", "总体阈值"],
    },
  },
  "clusterConfig.fallbackToLocalWhenFail": {
    label: ["Go by shares while the backend is down", "后端不可用时按份额限流"],
  },
  "clusterConfig.windowIntervalMs": { label: ["Counted over (ms)", "统计时长（毫秒）"] },
  "clusterConfig.sampleCount": { label: ["Buckets in that time", "统计窗口分桶数"] },
  "clusterConfig.strategy": { label: ["Strategy, for Java", "集群策略（仅 Java）"] },
  "clusterConfig.resourceTimeout": {
    label: ["A token's life, for Java (ms)", "令牌持有超时（仅 Java，毫秒）"],
  },
  "clusterConfig.resourceTimeoutStrategy": {
    label: ["After that time, for Java", "令牌超时策略（仅 Java）"],
  },
  "clusterConfig.clientOfflineTime": {
    label: ["A client's absence, for Java (ms)", "客户端离线时限（仅 Java，毫秒）"],
  },
  "clusterConfig.acquireRefuseStrategy": {
    label: ["On a refusal, for Java", "获取失败策略（仅 Java）"],
  },
};

/** @type {Pair} */
const AT_MOST = ["{label} ≤ {n}", "{label} ≤ {n}"];

/**
 * A summary follows the order of the words. A field of a nested object is written `outer.inner`.
 * @type {Record<Kind, {title: Pair, purpose: Pair, fields: Record<string, Words>}>}
 */
export const ABOUT = {
  flow: {
    title: ["Flow", "流控"],
    purpose: [
      "A flow rule limits how fast, or how many at once, calls of a resource may come.",
      "流控规则限制一个资源的请求速率或并发数。",
    ],
    fields: {
      ...RESOURCE,
      grade: GRADE,
      count: COUNT,
      limitApp: {
        label: ["Caller", "针对来源"],
        hint: [
          "default is everyone; other is each caller that no rule names",
          "default 表示所有来源；other 表示其他规则未指定的每个来源",
        ],
        says: ["from {limitApp}", "来源 {limitApp}"],
        by: { other: { says: ["for each other caller", "针对其他每个来源"] } },
      },
      strategy: {
        label: ["Count the calls", "流控模式"],
        choices: {
          direct: ["Of this resource", "直接"],
          relate: ["Of a related resource", "关联"],
          chain: ["Through one entrance", "链路"],
        },
        by: {
          relate: { says: ["counting the calls of {refResource}", "关联 {refResource}"] },
          chain: { says: ["through {refResource}", "入口 {refResource}"] },
        },
      },
      refResource: { label: ["Related resource, or entrance", "关联资源或入口"], says: null },
      ...OVER_THE_LIMIT,
      ...CLUSTER,
    },
  },
  degrade: {
    title: ["Circuit breakers", "熔断"],
    purpose: [
      "A circuit breaker stops the calls of a resource for a while when they fail or slow down.",
      "资源出错或变慢时，熔断规则会暂时拦截对它的请求。",
    ],
    fields: {
      ...RESOURCE,
      grade: {
        label: ["Open on", "熔断策略"],
        choices: {
          "slow-ratio": ["Share of slow calls", "慢调用比例"],
          "error-ratio": ["Share of errors", "异常比例"],
          "error-count": ["Number of errors", "异常数"],
        },
        says: null,
      },
      count: {
        by: {
          milliseconds: { label: ["Slow is over (ms)", "慢调用界限（毫秒）"], says: null },
          ratio: {
            label: ["Share of errors", "异常比例"],
            says: ["Opens when over {percent}% of calls fail", "异常比例超过 {percent}% 时熔断"],
          },
          errors: {
            label: ["Number of errors", "异常数"],
            says: ["Opens when over {n} calls fail", "异常数超过 {n} 时熔断"],
          },
        },
      },
      slowRatioThreshold: {
        label: ["Share of slow calls", "慢调用比例"],
        says: [
          "Opens when over {percent}% of calls take over {count} ms",
          "耗时超过 {count} 毫秒的请求多于 {percent}% 时熔断",
        ],
      },
      minRequestAmount: {
        label: ["Fewest calls to judge by", "最小请求数"],
        says: ["of at least {n} in {statIntervalMs} ms", "{statIntervalMs} 毫秒内至少 {n} 次请求"],
      },
      statIntervalMs: { label: ["Counted over (ms)", "统计时长（毫秒）"], says: null },
      timeWindow: {
        label: ["Stay open for (s)", "熔断时长（秒）"],
        says: ["stays open for {n} s", "熔断 {n} 秒"],
      },
    },
  },
  "param-flow": {
    title: ["Hot parameters", "热点参数"],
    purpose: [
      "A hot-parameter rule limits each value of an argument, such as each user, by itself.",
      "热点规则对参数的每个取值（例如每个用户）分别限流。",
    ],
    fields: {
      ...RESOURCE,
      grade: GRADE,
      count: COUNT,
      paramIdx: {
        label: ["Argument", "参数索引"],
        hint: ["0 is the first, and -1 the last", "0 是第一个，-1 是最后一个"],
        says: ["for each value of argument {n}", "针对参数 {n} 的每个取值"],
      },
      durationInSec: { label: ["Counted over (s)", "统计时长（秒）"], says: null },
      burstCount: {
        label: ["Extra calls in a burst", "突发额外请求数"],
        says: ["{n} more in a burst", "突发额外 {n} 次"],
      },
      ...OVER_THE_LIMIT,
      paramFlowItemList: {
        label: ["Values with their own threshold", "参数例外项"],
        says: ["{n} exception|{n} exceptions", "{n} 个例外项"],
      },
      "paramFlowItemList.object": { label: ["Value", "参数值"] },
      "paramFlowItemList.classType": {
        label: ["Type in Java", "Java 类型"],
        hint: ["Such as int or long; none for text", "如 int 或 long；文本可留空"],
      },
      "paramFlowItemList.count": { label: ["Threshold", "阈值"] },
      ...CLUSTER,
    },
  },
  system: {
    title: ["System", "系统保护"],
    purpose: [
      "A system rule limits all the inbound calls of an instance together.",
      "系统规则从整体上限制一个实例的入口流量。",
    ],
    fields: {
      qps: { label: ["Inbound calls a second", "入口 QPS"], says: AT_MOST },
      maxThread: { label: ["Inbound calls in progress", "入口并发数"], says: AT_MOST },
      avgRt: { label: ["Mean response time (ms)", "平均响应时间（毫秒）"], says: AT_MOST },
      highestSystemLoad: { label: ["Load average", "系统负载"], says: AT_MOST },
      highestCpuUsage: { label: ["CPU usage", "CPU 使用率"], says: AT_MOST },
    },
  },
  authority: {
    title: ["Authority", "授权"],
    purpose: [
      "An authority rule says which callers may use a resource.",
      "授权规则规定哪些调用方可以访问资源。",
    ],
    fields: {
      ...RESOURCE,
      strategy: {
        label: ["List", "授权类型"],
        choices: {
          allow: ["Allow only these callers", "白名单"],
          deny: ["Deny these callers", "黑名单"],
        },
        by: {
          allow: { says: ["Allows only {limitApp}", "仅允许 {limitApp}"] },
          deny: { says: ["Denies {limitApp}", "拒绝 {limitApp}"] },
        },
      },
      limitApp: {
        label: ["Callers", "调用方"],
        hint: ["Separated by commas", "用逗号分隔"],
        says: null,
      },
    },
  },
  "gw-flow": {
    title: ["Gateway", "网关流控"],
    purpose: [
      "A gateway rule limits the requests of a route or an API group, together or for each client.",
      "网关流控规则限制一个路由或 API 分组的请求，可整体限流，也可按客户端分别限流。",
    ],
    fields: {
      resource: { label: ["Route or API group", "路由或 API 分组"], says: null },
      resourceMode: {
        label: ["The name is that of", "API 类型"],
        choices: { route: ["A route", "路由"], "api-group": ["An API group", "API 分组"] },
        by: { route: { says: null }, "api-group": { says: ["API group", "API 分组"] } },
      },
      grade: GRADE,
      count: {
        ...COUNT,
        by: {
          ...COUNT.by,
          calls: {
            says: [
              "{n} call in {intervalSec} s|{n} calls in {intervalSec} s",
              "每 {intervalSec} 秒 {n} 次",
            ],
          },
        },
      },
      intervalSec: { label: ["Counted over (s)", "统计时长（秒）"], says: null },
      burst: {
        label: ["Extra calls in a burst", "突发额外请求数"],
        says: ["{n} more in a burst", "突发额外 {n} 次"],
      },
      ...OVER_THE_LIMIT,
      maxQueueingTimeoutMs: { ...OVER_THE_LIMIT.maxQueueingTimeMs },
      paramItem: { label: ["Limit each value of a part of the request", "针对请求属性分别限流"] },
      "paramItem.parseStrategy": {
        label: ["The part", "参数属性"],
        choices: {
          "client-ip": ["The client's address", "客户端 IP"],
          host: ["The host", "Host"],
          header: ["A header", "请求头"],
          query: ["A query parameter", "URL 参数"],
          cookie: ["A cookie", "Cookie"],
        },
        by: {
          "client-ip": { says: ["for each client address", "针对每个客户端 IP"] },
          host: { says: ["for each host", "针对每个 Host"] },
          header: {
            says: ["for each value of the header {fieldName}", "针对请求头 {fieldName} 的每个取值"],
          },
          query: {
            says: [
              "for each value of the parameter {fieldName}",
              "针对 URL 参数 {fieldName} 的每个取值",
            ],
          },
          cookie: {
            says: [
              "for each value of the cookie {fieldName}",
              "针对 Cookie {fieldName} 的每个取值",
            ],
          },
        },
      },
      "paramItem.fieldName": { label: ["Its name", "属性名称"], says: null },
      "paramItem.pattern": {
        label: ["Only values that match", "匹配串"],
        hint: ["None for every value", "留空表示每个取值"],
      },
      "paramItem.matchStrategy": {
        label: ["Match by", "匹配模式"],
        choices: {
          exact: ["Exact text", "精确"],
          prefix: ["Prefix", "前缀"],
          regex: ["Regular expression", "正则"],
          contains: ["Part of the text", "子串"],
        },
      },
    },
  },
  "gw-api-group": {
    title: ["API groups", "API 分组"],
    purpose: [
      "An API group gives the requests with certain paths a name that rules can limit.",
      "API 分组为一组路径的请求命名，规则可按这个名称限流。",
    ],
    fields: {
      apiName: { label: ["Name", "API 名称"], says: null },
      predicateItems: {
        label: ["Paths", "匹配规则"],
        says: ["{n} pattern|{n} patterns", "{n} 条匹配规则"],
      },
      "predicateItems.pattern": { label: ["Pattern", "匹配串"], says: ["{pattern}", "{pattern}"] },
      "predicateItems.matchStrategy": {
        label: ["Match by", "匹配模式"],
        choices: {
          exact: ["Exact path", "精确"],
          ant: ["Ant pattern, such as /orders/**", "Ant 模式，如 /orders/**"],
          regex: ["Regular expression", "正则"],
        },
        by: { ant: { says: ["Ant pattern", "Ant 模式"] } },
      },
    },
  },
};
