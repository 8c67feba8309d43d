// The server's messages in Chinese, by their codes. A code that is missing here, or a parameter
// that the server does not send, is a type error. A `detail` is another library's English.

/** @import { Code, Diagnostic, Runs, Said, StoreError, Switch, SwitchScope } from "../types.js" */

/**
 * @template {{code: string}} Enum
 * @typedef {{[C in Enum["code"]]: (params: Extract<Enum, {code: C, params: unknown}>["params"]) => string}} Renderings
 */

/** @typedef {{code?: string, params?: unknown, message?: string}} Coded */

/** A message that has no code stays as it came. @param {Coded} said @returns {string} */
export function inChinese(said) {
  return render(MESSAGES, said);
}

/** @param {Record<string, (params: never) => string>} renderings @param {Coded} said */
function render(renderings, { code = "", params, message = code }) {
  return renderings[code]?.(/** @type {never} */ (params)) ?? message;
}

/** @param {Diagnostic} diagnostic */
function located(diagnostic) {
  const { position, rule, resource, field } = diagnostic;
  const places = [
    position && `第 ${position.line} 行第 ${position.column} 列`,
    rule && `第 ${rule} 条规则${resource ? `（${resource}）` : ""}`,
    `${field ?? ""} ${inChinese(diagnostic)}`.trim(),
  ];
  return places.filter(Boolean).join("：");
}

/** Only the English of such a fault says where it is. @param {Coded} fault */
const withEnglish = (fault) => `${inChinese(fault)}（${fault.message}）`;
/** @param {Code} code */
const named = ({ code, name }) => `${code}（${name}）`;
/** @param {string} text */
const quoted = (text) => JSON.stringify(text);
/** @param {string} one */
const character = (one) =>
  `${quoted(one)}（U+${one.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}）`;
/** @param {boolean} deleted */
const lost = (deleted) => (deleted ? "已被删除" : "已损坏");

const SOURCES = {
  center: "",
  gray: "（来自配置中心的灰度发布）",
  history: "（来自历史）",
  snapshot: "（来自快照）",
  fallback: "（兜底）",
};
/** @param {Runs} runs */
const running = ({ version, from }) =>
  version
    ? `正在运行 ${version}${SOURCES[from ?? "center"]}`
    : from
      ? "正在运行兜底规则"
      : "没有规则";

/** @param {SwitchScope} scope */
const scoped = ({ kind, resource, instance }) =>
  `${instance ? `实例 ${instance} 上` : ""}${resource ? `资源 ${resource} 的` : "全部"}${kind ? ` ${kind} ` : ""}规则`;
/** @param {Switch} off */
function switchedOff(off) {
  const except = [...(off.kind ? [] : ["授权规则"]), ...off.except.map(scoped)];
  return `${scoped(off)}${except.length > 0 ? `（${except.join("；")}除外）` : ""}`;
}

const LIGHTEN = "请减少正则的数量、少用 \\pL 之类的字符类，或用 + 代替 {200} 这样的大次数";
const LATENESS = {
  promoted: "新规则已成为稳定版本，如需撤销请回滚",
  "creating-key": "该类型的首批规则正在全量发布，请再次全量发布或直接发布",
};
const FAILURES = {
  "not-applied": "灰度实例未应用新规则",
  harm: "灰度实例的拦截、错误或耗时超出了限度",
  unproven: "未能在限定时间内确认新规则无害",
  silent: "灰度实例没有上报数据",
  crashed: "灰度实例已崩溃",
  unwatched: "配置中心或灰度实例长时间没有响应",
  cancelled: "已被取消",
  "taken-over": "灰度已被其他命令接管",
  interrupted: "灰度被中断",
};
const ABILITIES = {
  list: "列出配置",
  write: "写入；它是只读的，或是没有 portal=URL 的 apollo://",
  "atomic-swap": "原子地比较并交换",
  presence: "获知在线实例；请用 RULECAST_PRESENCE 为实例和命令指定另一个存储",
};

/** @type {Renderings<StoreError>} */
const STORE_ERRORS = {
  unreachable: (detail) => `无法连接：${detail}`,
  "bad-login": (detail) => `登录被拒绝：${detail}`,
  forbidden: (detail) => `没有权限：${detail}`,
  conflict: (key) => `冲突：${key} 已被其他人修改`,
  overwritten: (key) => `冲突：${key} 已写入，但随即被其他人覆盖`,
  throttled: (detail) => `被配置中心限流：${detail}`,
  lacks: (ability) => `该数据源无法${ABILITIES[ability]}`,
  "too-long": ({ length, limit }) => `${length} 个字符超过了 ${limit} 个字符的上限`,
  unreleased: ({ items, editors }) =>
    `${items.join("、")} 有${editors.join("、")}尚未发布的修改，会随本次写入一起发布；请先在 Portal 中发布或撤销`,
  "too-large": ({ size, limit }) => `${size} 字节超过了 ${limit} 字节的上限`,
  busy: (key) => `${key} 仍在写入中`,
  refused: (detail) => `配置中心拒绝了请求：${detail}`,
};

/** @type {Renderings<Said>} */
const MESSAGES = {
  // The text and its syntax.
  "document-too-large": () => "文档超过了 16 MiB 的上限",
  "not-utf8": () => "文本不是 UTF-8 编码，请另存为 UTF-8",
  "document-blank": () => "文档为空；没有规则时请写 []",
  "markdown-fence": () => "请去掉规则外面的 Markdown 代码围栏（```）",
  xml: () => "文档是 XML，Rulecast 不读取 XML；请用 JSON 或 YAML 编写规则",
  "invalid-json": ({ detail }) => `JSON 语法有误：${detail}`,
  "invalid-yaml": ({ detail }) => `YAML 语法有误：${detail}`,
  "ends-early": () => "文档不完整",
  "not-ascii": (p) => `此处 JSON 只接受 ASCII 字符，却是 ${character(p.character)}：${p.detail}`,
  "look-alike": (p) =>
    `${inChinese(p.cause)}；第 ${p.line} 行有 ${character(p.character)}，YAML 会把它当作普通文本`,
  tab: () => "此处 YAML 只接受空格，不能用制表符",
  "unquoted-star": () => "以 * 开头的值需要加引号，否则 YAML 会把它当作锚点的别名",
  "not-finite": ({ word }) => `JSON 中没有 ${word} 这样的数字；请写一个有限的数，或去掉该字段`,
  "second-document": () => "此处开始了第二个文档；请只写一个列表",
  "too-deep": ({ limit }) => `列表和对象的嵌套超过了 ${limit} 层`,
  "circular-alias": () => "别名引用了包含它自己的节点",
  "aliases-too-large": () => "别名展开后过大",
  "merge-of-no-object": () => "<< 只能合并对象",
  "expected-name": () => "此处应为字段名",
  "name-without-value": ({ name }) => `${quoted(name)} 没有值；含逗号的值请加引号`,

  // The shape of a rule.
  "expected-rule": ({ found }) => `此处应为带字段的规则，却是 ${found}`,
  "expected-list": ({ key }) => `此处应为规则列表，却是含有键 ${quoted(key)} 的映射`,
  "go-or-rust-dialect": ({ name }) =>
    `${quoted(name)} 是 sentinel-golang 或 sentinel-rust 的字段，Java Sentinel 不读取这种格式`,
  "dashboard-interval": ({ seconds }) =>
    `已读作 intervalSec ${seconds}，写入时也会如此；Java Sentinel 会忽略它，按 1 秒统计`,
  "flow-as-gateway": () => "是流控规则的字段；这条规则被读作 gw-flow 规则，用不到该字段",
  "needs-regex": ({ pattern }) =>
    `中的 ${quoted(pattern)} 会按普通文本匹配；正则表达式需要 matchStrategy 2`,
  "not-an-address": ({ pattern }) =>
    `中的 ${quoted(pattern)} 不是 IP 地址，不匹配任何客户端；网段请用正则表达式`,
  "not-a-header-name": ({ name }) => `指定了请求头 ${quoted(name)}，但请求不可能带有这样的头`,
  "full-width": () => "含有全角的字母、数字或斜杠，它们与半角字符不同",
  "needs-api-group": () => "按原样精确匹配；要匹配一类路径，请填写包含这些路径的 API 分组名",
  "prefix-not-in-java": () =>
    "按前缀匹配，而 Java Sentinel 没有实现它：在 Java 中每个取值都会被限流",
  "no-paths": () => "为空，因此该分组不匹配任何请求",
  "item-without-pattern": () => "中有一项没有 pattern（例如嵌套分组），与 Java 一样会被忽略",
  "path-without-slash": ({ pattern }) =>
    `中的 ${quoted(pattern)} 不匹配任何路径，因为路径都以 / 开头`,
  "wildcard-needs-ant": ({ pattern }) =>
    `中的 ${quoted(pattern)} 含有通配符，需要 matchStrategy 1（ant）`,
  "ant-without-wildcard": ({ pattern }) =>
    `中的 ${quoted(pattern)} 没有通配符：它只匹配这一个路径，在 Java Sentinel 中则不匹配任何路径；要包含下级路径，请以 /** 结尾`,
  "other-kind": ({ found, expected, needs }) =>
    `表明这是 ${found} 规则，而不是 ${expected} 规则${needs ? `（后者需要 ${needs}）` : ""}`,
  unwrapped: () => "已被展开；Java Sentinel 无法读取 Dashboard 的嵌套格式",
  "given-twice": ({ first, second }) => `出现了两次，分别是 ${first} 和 ${second}`,
  required: ({ misspelt }) => `不能为空${misspelt ? `；${quoted(misspelt)} 是否指的是它？` : ""}`,
  "required-one-of": ({ fields }) => `${fields.join("、")} 至少要填一个`,

  // The value of a field.
  "not-a-number": ({ found }) => `必须是数字，例如 1000 或 0.5，而不是 ${found}`,
  "not-a-whole-number": ({ min, max, found }) =>
    `必须是 ${min} 到 ${max} 之间的整数，而不是 ${found}`,
  "not-a-flag": ({ found }) => `必须是 true 或 false，而不是 ${found}`,
  "not-text": ({ found }) => `必须是文本，而不是 ${found}`,
  "not-an-object": ({ found }) => `必须是带字段的对象，而不是 ${found}`,
  "not-a-code": ({ codes, found }) => `必须是 ${codes.map(named).join("、")}之一，而不是 ${found}`,
  blank: () => "不能为空",
  "too-small": ({ min }) => `不能小于 ${min}`,
  "out-of-range": ({ min, max }) => `必须在 ${min} 到 ${max} 之间`,
  "not-a-ratio": ({ percent }) => `是比例，必须在 0 到 1 之间；${percent}% 请写作 ${percent / 100}`,
  "no-origin": () => "至少要有一个调用方",
  "not-of-class-type": ({ value }) => `中的 ${quoted(value)} 与其 classType 不符`,

  // Patterns.
  "invalid-pattern": ({ detail }) => `不是有效的正则表达式：${detail}`,
  "pattern-too-long": () => "是超过 64 KiB 的正则表达式",
  "pattern-too-heavy": ({ limit }) => `是开销超过 ${limit} 的正则表达式；${LIGHTEN}`,
  "pattern-too-large": () => `是大到无法编译的正则表达式；${LIGHTEN}`,
  "patterns-too-heavy": ({ limit }) =>
    `到此为止的正则总开销超过了单个文档的上限 ${limit}；${LIGHTEN}`,
  "pattern-needs-plain-rule": () => "只能用于直接拒绝且非集群模式的规则",

  // What a write refuses.
  "pattern-not-java": ({ part }) => `中的 ${quoted(part)} 无法被 Java 编译，Java 会丢弃这条规则`,
  "pattern-with-braces": ({ part }) =>
    `无法被 Java 编译，Java 会丢弃这条规则；${quoted(part)} 中的花括号请写作 \\{ 和 \\}，或用 [^/]+ 表示路径中的任意一段`,
  misspelt: ({ name, meant }) =>
    `未知字段 ${quoted(name)} 会被忽略，从而改变规则的含义；是否想写 ${meant}？`,
  misplaced: ({ name, within }) => `${quoted(name)} 写在这里不起作用；它应写在 ${within} 之内`,
  "no-switch": ({ name }) => `${quoted(name)} 在这里和 Java 中都不能停用规则；请删除这条规则`,

  // The reader's warnings.
  "unknown-field": ({ name, meant }) =>
    `未知字段 ${quoted(name)} 不起作用${meant ? `；是否想写 ${meant}？` : ""}`,
  "no-effect-in-kind": () => "在此类规则中不起作用",
  "no-effect-without": ({ flag }) => `缺少 ${flag}: true 时不起作用`,
  "no-effect-when": ({ field, is, needs }) =>
    `在 ${field} 为 ${named(is)}时不起作用；需要 ${needs.map(named).join("或 ")}`,
  "no-effect-as": ({ is }) => `取 ${named(is)}时在此类规则中不起作用`,
  "code-read-as-default": (p) => `被当作 ${named(p.read_as)}，因为 ${p.found} 不是它的有效取值`,
  "no-limit": () => "及其他所有限制都未设置",
  "cluster-config-invalid": () =>
    "被当作 false，因为 clusterConfig 缺少 flowId 或无效：每个实例各自执行完整的阈值",
  "stray-character": () => "含有空格、引号或不可见字符，它们会被当作名称的一部分",
  "looks-like-pattern": ({ pattern }) =>
    `看起来像通配模式，但会被精确匹配；请写作 '${pattern}' 并设置 regex: true`,
  "misspelt-method": ({ name }) => `不是中间件对带方法的路由的命名方式；请写作 '${name}'`,
  "wildcard-in-pattern": ({ pattern }) => `是正则表达式，其中 /* 只匹配斜杠；请写作 '${pattern}'`,
  "several-origins": ({ separator }) =>
    `会被当作名称含 ${quoted(separator)} 的一个来源；请为每个来源各写一条流控规则`,
  "wrong-separator": ({ origin, separator }) =>
    `把 ${quoted(origin)} 当作一个来源；请用逗号而不是 ${quoted(separator)} 分隔`,
  "miscased-origin": () => "会被当作普通来源名：default 和 other 只有小写时才有特殊含义",
  "default-in-list": () => "中的 default 只是一个来源的名称，并不表示所有调用方",
  "blocks-everything": ({ count }) => `为 ${count}，不足一次请求，因此所有请求都会被拦截`,
  "ratio-under-other-grade": ({ count, grade }) =>
    `为 ${count}，看起来像比例，但 grade ${named(grade)}不接受比例；请使用 grade 1（error-ratio）`,
  "exception-twice": ({ value }) => `多次给出 ${quoted(value)}，只有最后一次有效`,
  "exception-with-stray": ({ value }) =>
    `中的 ${quoted(value)} 含有空格、引号或不可见字符，它们会被当作值的一部分`,
  overridden: ({ rule, resource }) =>
    `永远不会生效：第 ${rule} 条规则（${quoted(resource)}）更严格，且总是同时适用`,
  "more-warnings": ({ count }) => `另有 ${count} 条`,

  // The notes of a plan or a receipt.
  "goes-back": ({ number }) => `将回到第 ${number} 版`,
  "undoes-first": () => "将撤销第一个版本，在它之前没有规则",
  "rolled-back-already": ({ author }) => `${author} 已经回滚过这些规则；可用 --to 回到其他版本`,
  restores: ({ version, holder }) => `这是 ${holder} 持有的版本 ${version}`,
  "stored-invalid": ({ reason }) => `已存储的文档无效：${withEnglish(reason)}`,
  "against-history": ({ number }) => `变更是相对于实例正在执行的历史第 ${number} 版而言的`,
  "against-unknown": ({ kind, version, instances }) =>
    `无法确定会改变什么：${instances} 个在线实例正在执行版本 ${version}，而配置及其历史中都没有它；可先用 rulecast restore ${kind} 恢复`,
  "removes-every-rule": () => "这将删除该类型的全部规则",
  "loses-comments": ({ key }) => `${key} 中的注释将会丢失；历史中会保留带注释的文本`,
  "creates-app": ({ app }) => `这将新建配置：${app} 在这里还没有规则，也没有在线实例`,
  "similar-keys": ({ keys }) => `现有最相近的配置是 ${keys.join("、")}`,
  "rollout-stays-open": ({ id }) => `灰度 ${id} 将继续进行`,
  "rollout-will-be-aborted": ({ id }) => `灰度 ${id} 将被中止`,
  "rollout-was-aborted": ({ id }) => `灰度 ${id} 已被中止`,
  "rollout-not-closed": ({ id, reason }) => `灰度 ${id} 已失效，但未能关闭：${inChinese(reason)}`,
  "started-already": () => "该灰度已经开始",
  "promoted-already": () => "该灰度已经全量发布",
  "aborted-already": () => "该灰度已经中止",
  "nothing-to-roll-out": () => "规则没有变化，无需灰度",
  resumes: () => "将继续进行中的灰度",
  "replaces-malformed-rollout": () => "灰度文档已损坏，将被替换",
  "no-such-instance": ({ id }) => `没有 ID 为 ${id} 的在线实例`,
  shadow: () => "影子模式：这些实例只统计新规则会拦截的请求",
  "java-sees-less": ({ instances }) =>
    `其中 ${instances} 个实例是 Java 服务：它们无法统计新规则会拦截的请求，守护也只能看到各资源的总量`,
  "agents-see-nothing": ({ instances }) =>
    `其中 ${instances} 个实例是未设置 --sentinel 的代理：无法得知其服务的状况`,
  "leaves-no-groups": ({ names }) =>
    `网关规则引用了该应用将不具备的 API 分组，没有这些分组就不会限制任何请求：${names.join("、")}`,
  "replaces-inherited": ({ layer, rules, more }) =>
    `这将取代从 ${layer} 继承的规则：${rules.join("；")}${more ? `；另有 ${more} 条` : ""}`,
  "all-in-already": () => "这些实例已在灰度中；扩大范围不会移出任何实例",
  unacknowledged: () => "该数据源没有实例在线信息，因此无法得知哪些实例参与，以及它们的状况",
  "adds-nobody": () => "这一步不会加入任何在线实例",
  "shadow-for-baseline": () => "第一步之后没有不受影响的实例可供对比，因此先以影子模式运行",
  unguarded: () => "灰度改为手动推进，灰度实例不再依赖守护进程",
  "under-a-switch": (p) => `此变更涉及已停用的规则，它们将保持停用：${switchedOff(p.switch)}`,
  "no-own-rule-matches": () => "该目录中没有匹配的应用自有规则；若该规则不是继承的，名称是否正确？",
  "no-local-switch": ({ app }) =>
    `${app} 没有匹配的本地开关；--local 不会结束存储在配置源中的开关，也不会结束用其他 --app 设置的开关`,
  "no-rule-matches": () => "没有匹配的已存储规则；名称是否正确？",
  "rules-stay-on": ({ rules }) => `同样的调用还可能遇到这些规则，需另行停用：${rules.join("；")}`,
  "authority-stays-on": () => "除非指明该类型，授权规则仍然生效",
  "java-unaffected": () => "直接读取规则配置的 Java 服务不受影响",
  "knows-no-switches": () => "它的 Rulecast 版本不支持开关",
  "still-off-in-layer": ({ layer }) =>
    `${layer} 的开关仍使其中部分规则停用；可用 enable --app ${layer} 恢复`,
  "local-switches-stay": ({ instances }) =>
    `${instances} 个实例有本地开关，只能在其主机上用 enable --local 恢复`,
  "replaces-unknown-switches": ({ instances }) =>
    `${instances} 个实例持有配置及其历史中都没有的开关，这些开关将失效`,
  "only-local": ({ app, directory }) =>
    `仅对状态目录为 ${directory} 的 ${app} 实例生效；它们每秒读取一次`,
  "no-snapshots-there": ({ app, directory }) =>
    `${directory} 中没有 ${app} 的快照，可能不会对任何实例生效；--state-dir 或 --env 是否有误？`,
  "shows-harm": ({ name }) => `灰度实例显示 ${name} 受到了损害，数据见灰度页`,
  "other-guard": () => "该灰度仍有守护进程在线；若它仍在运行，先完成本阶段的一方会推进下一步",
  "predecessor-gone": () => "历史中已没有它的上一个版本，无法得知它改了什么",
  "reason-cut": ({ limit }) => `变更说明只保留前 ${limit} 字节`,
  "history-set-aside": ({ key }) => `历史记录已损坏，现已移至 ${key}，并开始了新的记录`,
  "not-recorded": ({ reason }) => `此次操作未记入历史，或记录不完整：${inChinese(reason)}`,

  // The problems of a fleet.
  "invalid-document": ({ key, reason }) => `${key} 无效：${withEnglish(reason)}`,
  "unreadable-rollout": ({ reason }) => inChinese(reason),
  "lost-but-recorded": ({ key, deleted, app, kind, number }) =>
    `${key} ${lost(deleted)}，但历史第 ${number} 版仍在生效；rulecast rollback ${kind} --app ${app} 可将其恢复，发布 [] 可清空`,
  "lost-and-unrecorded": ({ key, deleted, app, kind, version }) =>
    `${key} ${lost(deleted)}，但 ${version} 仍在生效，且历史中没有该版本；rulecast restore ${kind} --app ${app} 可将其恢复`,
  split: ({ runs, expected, ready }) =>
    `配置修复之前各实例不一致：${running(runs)}，而应运行 ${expected}${ready ? "" : "，且尚未就绪"}`,
  "alias-ignored": ({ key, alias }) =>
    `${alias} 也存在，但只有 ${key} 会被读取；请把需要的规则放入其中一个，再删除另一个`,
  superseded: (key) => `灰度开始后 ${key} 被修改，以该修改为准；请中止灰度`,
  "rollout-superseded": ({ id, key }) => `${key} 已被修改，灰度 ${id} 失效，请中止`,
  "half-promoted": ({ id }) => `灰度 ${id} 的全量发布未完成，请再执行一次`,
  harm: ({ id, name }) => `灰度 ${id} 对 ${name} 造成了损害，请中止`,
  "lost-guard": ({ id }) =>
    `灰度 ${id} 的守护进程已退出，灰度实例将回到稳定规则；再次执行同一条 rollout run 即可继续`,
  "no-canaries": ({ id }) => `灰度 ${id} 没有在线实例，请扩大范围或中止`,
  refused: ({ runs, reason }) => `已拒绝，${running(runs)}：${reason}`,
  drift: ({ runs, expected }) => `${running(runs)}，而应运行 ${expected}`,
  "stray-candidate": ({ runs }) => `${running(runs)}，这是不应再运行的灰度版本`,
  unsaved: () =>
    "无法写入快照，配置中心故障期间重启将没有规则；请把 RULECAST_STATE_DIR 设为可写的目录",
  "switched-off": (p) => {
    const seconds = p.seconds_left ?? 0;
    const left = seconds < 120 ? `${seconds} 秒` : `${Math.floor(seconds / 60)} 分钟`;
    return `已被 ${p.switch.author} 停用${seconds ? `，${left}后恢复` : ""}：${switchedOff(p.switch)}`;
  },
  "local-switches": ({ app }) =>
    `本地开关正在生效；可在主机上用 rulecast enable --all --local --app ${app} 恢复`,
  "switches-lost": ({ key }) =>
    `${key} 已被删除或损坏，实例保留原有开关；rulecast disable 或 enable 会重新写入它`,
  "other-switches": ({ reason }) => `运行的开关与存储的不一致${reason ? `：${reason}` : ""}`,
  "switches-ignored": () => "仍在执行已停用的规则，因为该版本的 Rulecast 不支持开关",
  "backend-down": ({ reason, unenforced }) =>
    `集群限流的后端不可用，${withoutBackend(unenforced)}：${reason}`,
  "backend-declines": ({ reason, unenforced }) =>
    `后端不为某条集群规则计数，此时${withoutBackend(unenforced)}：${reason}`,
  "nobody-listed": () =>
    "存在集群总阈值，但没有任何实例登记；无权登记自己且没有计数后端的实例会各自执行完整的总阈值",
  "several-backends": () =>
    "各实例的集群后端不一致，合计可能超过总阈值；请为所有实例设置相同的 RULECAST_CLUSTER",
  "size-unknown": () => "无法读取实例数量，合计可能超过总阈值",
  "totals-ignored": () => "此版本的 Rulecast 不能分摊总阈值，因此各自执行完整的总阈值",
  "duplicate-id": () =>
    "多个进程登记了同一 ID；除非其中一个刚刚崩溃，否则请为每个进程设置不同的 RULECAST_INSTANCE",
  "unreadable-records": ({ count }) => `${count} 个实例的记录无法读取`,
  "needs-ends": ({ rules }) =>
    `网关校验代理看不到请求结束，因此这些规则在那里不起作用：${rules.join("、")}`,
  "no-such-groups": ({ names }) =>
    `这些 API 分组不存在，因此其规则不会限制任何请求：${names.join("、")}`,
  "no-presence": () => `该数据源无法${ABILITIES.presence}`,
  "on-gray-release": ({ runs, expected }) =>
    `${running(runs)}，而不是 ${expected}；请在配置中心全量发布或放弃该灰度`,
  gray: ({ key, branch }) =>
    `${key} 在 Apollo 中有灰度版本 ${branch}，部分实例运行的是它；请在 Apollo 中全量发布或放弃`,
  "in-other-group": ({ key, group }) =>
    `${key} 在分组 ${group} 中；请在数据源后加上 ?group=${group}`,
  beta: ({ key, ips }) =>
    `${key} 在 Nacos 中有 Beta 发布，${ips} 上的实例运行的是它；请在 Nacos 中停止或正式发布`,
  "no-directory": ({ path }) => `目录 ${path} 不存在`,
  "near-key": ({ key, near }) => `${key} 不存在，但存在 ${near}`,

  // Why an entry of the history has no rules.
  absent: () => "历史中没有该版本",
  step: () => "这是灰度的一个步骤，而不是版本",
  deleted: () => "该配置已被删除",
  "text-gone": () => "历史中已不再保留该版本的文本",
  invalid: (fault) => `文档无效：${located(fault)}`,

  // Why an operation failed.
  store: (error) => render(STORE_ERRORS, error),
  unwritable: located,
  "foreign-key": ({ key, kind }) =>
    `${key} 存放的是 ${kind} 规则，未做改动；若它确属本应用，请先删除，否则请用 --key 指定其他配置`,
  "damaged-history": ({ key, reason }) =>
    `无法打开 ${key}：${reason}；下次写入时会另存它并开始新的历史`,
  "damaged-rollout": ({ key, reason }) => `无法打开 ${key}：${reason}；中止灰度即可替换它`,
  "later-format": ({ key, format }) =>
    `无法打开 ${key}：其格式为 ${format}，需要更新版本的 Rulecast`,
  "rollout-open": ({ id }) => `灰度 ${id} 尚未结束，请先全量发布或中止`,
  "no-rollout": () => "没有进行中的灰度",
  "invalid-candidate": () => "灰度的新规则无效，请中止灰度",
  "too-late": (lateness) => `中止为时已晚：${LATENESS[lateness]}`,
  "promoted-elsewhere": () => "灰度尚未通过全部步骤，就被其他人全量发布了",
  "nobody-selected": ({ live }) => `没有选中任何实例（在线 ${live} 个）`,
  "share-without-presence": () =>
    "比例要按在线实例计算，而该数据源无法列出实例；请按实例、标签或网段选择，或用 --presence 指定一个存储",
  "narrows-without-presence": () =>
    "这一步会移除部分灰度实例，而该数据源无法列出它们；请按名称添加实例、扩大到 100%，或用 --presence 指定一个存储",
  "no-match": ({ live }) => `在线的 ${live} 个实例都不符合这些标签和网段`,
  "not-changed": ({ name, changed }) => `没有名为 ${name} 的变更规则；现有：${changed.join("、")}`,
  "no-stable-base": (key) => `${key} 已损坏或被删除，实例仍在运行旧规则；请先按实例页的提示修复`,
  "no-earlier-version": (key) =>
    `${key} 的历史中没有更早的有效版本；rulecast restore 可发布实例仍持有的版本`,
  unrecorded: ({ key, kind, version }) =>
    `实例正在执行 ${key} 的版本 ${version}，而历史中没有它；rulecast restore ${kind} 可从实例恢复，回滚到指定版本或发布则会替换它`,
  unrestorable: ({ number, reason }) => `无法回到第 ${number} 版：${inChinese(reason)}`,
  "unusable-switch-name": ({ limit }) => `开关的资源名和实例 ID 必须为 1 到 ${limit} 字节`,
  "too-many-switches": ({ limit }) =>
    `一个应用最多有 ${limit} 个开关和例外；请先恢复一些，或使用 --all`,
  "vacant-app": ({ app, near }) =>
    `${app} 在此没有规则，也没有在线实例；${near.length ? `是否想指定 ${near.join(" 或 ")}？` : "请检查应用、环境和配置源"}`,
  "no-holder": ({ key, app, kind }) =>
    `没有实例能通过命令端口提供 ${key}；请在实例的主机上运行 rulecast restore ${kind} --app ${app} --from SNAPSHOT_DIR`,
  "silent-holder": ({ address }) => `${address} 无响应；--from 也可以指定实例的状态目录`,
  "nothing-at-port": ({ key, address }) =>
    `${address} 没有给出 ${key} 的有效文档；它是命令端口吗？不指定 --from 时会自动查找`,
  "nothing-held": ({ key, holder }) => `${holder} 没有 ${key} 的有效文档`,
  aborted: ({ failure }) => `已中止：${FAILURES[failure]}`,
  "not-aborted": ({ failure, source }) =>
    `${FAILURES[failure.failure]}，未能中止灰度，但灰度实例会在一分钟内自行回到稳定规则：${inChinese(source)}`,

  // The console's own.
  "foreign-origin": () => "控制台不响应其他站点的请求",
  token: () => "缺少令牌，或令牌不正确",
  "read-only": () => "此令牌只能查看",
  unnamed: ({ header }) => `登录代理没有在 ${header} 中给出唯一的用户，因此不能做任何修改`,
  "bad-steps": ({ text }) =>
    `${quoted(text)} 不是步骤列表（如 shadow,1,25%,100%）；shadow 只能是第一步`,
  "bad-time": ({ text }) => `${quoted(text)} 不是时长（如 90s、30m、2h）`,
  "bad-limit": ({ text, min, max }) => `${quoted(text)} 不是 ${min} 到 ${max} 之间的数`,
  "bad-request": ({ detail }) => `请求有误：${detail}`,
  "bad-name": ({ detail }) => `应用名或环境名无效：${detail}`,
  "bad-share": ({ text }) => `${quoted(text)} 不是数量（如 3）或百分比（如 25%）`,
  "bad-label": ({ text }) => `${quoted(text)} 应写作 名称=值`,
  "label-twice": ({ name }) => `标签 ${name} 不可能同时有两个值`,
  "bad-network": ({ text }) => `${quoted(text)} 不是 IP 地址或网段`,
  edited: () => "编辑器加载之后，其他人修改了这些规则",
  outdated: () => "检查之后规则、灰度或实例已变化，未写入任何内容",
  "timed-out": () => "请求未能及时完成",
  crashed: ({ detail }) => `控制台内部出错：${detail}`,
};

/** @param {string[]} unenforced */
function withoutBackend(unenforced) {
  if (unenforced.length === 0) return "各实例改按自己的份额限流";
  return `${unenforced.join("、")} 因 fallbackToLocalWhenFail 为 false 而不生效，其余规则按份额限流`;
}
