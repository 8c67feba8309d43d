// The server's commonest messages in Chinese. It words them in English, as the command line does,
// and one that is not here is shown as it comes.

/** @type {[RegExp, string][]} */
export const CHINESE_MESSAGES = [
  // What the reader says of a field or a document.
  [/^is required.*/s, "不能为空"],
  [/^must not be blank$/, "不能为空"],
  [/^must be 0 or more$/, "不能小于 0"],
  [/^must be from (\d+) to (\d+)$/, "必须在 $1 到 $2 之间"],
  [/^must be a number.*/s, "必须是数字，例如 1000 或 0.5"],
  [/^must be a whole number from (\S+) to (\d+).*/s, "必须是 $1 到 $2 之间的整数"],
  [/^must be a whole number.*/s, "必须是整数"],
  [/^is a ratio and .*; write (\S+) as (\S+)$/, "是比例，必须在 0 到 1 之间；$1 请写作 $2"],
  [/^must list at least one origin$/, "至少要有一个调用方"],
  [/^needs controlBehavior 0 and no clusterMode$/, "只能用于直接拒绝且非集群模式的规则"],
  [/^the document is blank.*/, "文档为空；没有规则时请写 []"],

  // The notes of a plan.
  [/^this goes back to version (\d+)$/, "将回到第 $1 版"],
  [/^the (?:stored )?document is not valid: /, "文档无效："],
  [/^rollout (.+) stays open$/, "灰度 $1 将继续进行"],
  [/^rollout (.+) will be aborted$/, "灰度 $1 将被中止"],
  [/^this removes every \S+ rule$/, "这将删除该类型的全部规则"],
  [/^no live instance has the id /, "没有在线实例使用该 ID："],
  [/^a shadow: .*/, "影子模式：这些实例只统计新规则会拦截的请求"],
  [/^they are all in already.*/, "这些实例已在灰度中；扩大范围不会移出任何实例"],
  [/^the rollout has been promoted already$/, "该灰度已经全量发布"],
  [/^the rollout has been aborted already$/, "该灰度已经中止"],
  [/^the rollout document is malformed.*/, "灰度文档已损坏，将被替换"],

  // Refusals.
  [/^the rules, the rollout or the fleet changed.*/, "规则、灰度或实例已变化，未写入任何内容"],
  [/^rollout (.+) is \w+; promote or abort it first$/, "灰度 $1 尚未结束，请先全量发布或中止"],
  [/^no \S+ rollout is open$/, "没有进行中的灰度"],
  [/^these rules equal the stored ones.*/, "这些规则与已存储的相同，无需灰度"],
  [/^the rollout would select nobody \((\d+) .*/, "没有选中任何实例（在线 $1 个）"],
  [/^(\S+) is malformed or deleted.*/, "$1 已损坏或被删除，请先发布或回滚"],
  [/^(".*") is neither a count.*/, "$1 不是数量（如 3）或百分比（如 25%）"],
  [/^(".*") is not NAME=VALUE$/, "$1 应写作 名称=值"],
  [/^(".*") is no address or network$/, "$1 不是 IP 地址或网段"],

  // The fleet and the history.
  [/^rollout (.+) is superseded by a change of (\S+);.*/, "$2 已被修改，灰度 $1 失效，请中止"],
  [/^rollout (.+) is half promoted.*/, "灰度 $1 的全量发布未完成，请再执行一次"],
  [/^rollout (.+) has no canaries.*/, "灰度 $1 没有在线实例，请扩大范围或中止"],
  [/^refused, and running (.+?): /, "已拒绝，仍在运行 $1："],
  [/^drift: running (.+), not (\w+)$/, "正在运行 $1，而不是 $2"],
  [/^(\S+) was deleted, but is still enforced.*/, "$1 已删除但仍在生效；发布 [] 可清空"],
  [/^several processes have one id.*/, "请为每个进程设置不同的 RULECAST_INSTANCE"],
  [/^the key was deleted$/, "该配置已被删除"],
  [/^the document did not fit in the history$/, "历史记录空间不足，未保留该文档"],
];
