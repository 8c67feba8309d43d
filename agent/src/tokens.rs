//! Answering Java's requests for the tokens of fleet-wide rules.

use std::{collections::HashMap, convert::Infallible, iter, sync::Arc};

use enum_map::EnumMap;
use parking_lot::Mutex;
use rulecast::{
    Arg, Call, Rulecast,
    rule::{ANY_ORIGIN, AnyRule, Kind, Rules},
};
use rulecast_cluster::{Demand, Issuer, serve_tokens};
use rulecast_engine::internal;
use tokio::net::TcpListener;

/// No Java method has more.
const MOST_ARGUMENTS: usize = 255;

/// The rules of one kind that are in force, and those that have tokens by their `flowId`.
type Index = (Rules, HashMap<i64, Arc<AnyRule>>);

pub(crate) struct Tokens {
    rulecast: Rulecast,
    indexes: Mutex<EnumMap<Kind, Option<Index>>>,
}

impl Tokens {
    pub fn new(rulecast: &Rulecast) -> Self {
        Self { rulecast: rulecast.clone(), indexes: Mutex::default() }
    }

    pub async fn serve(self, listener: TcpListener) -> Infallible {
        serve_tokens(listener, Arc::new(self)).await
    }

    /// Of several rules with this id, the first has it.
    fn rule(&self, kind: Kind, flow_id: i64) -> Option<Arc<AnyRule>> {
        let (rules, index) = (self.rulecast.rules(kind), &mut self.indexes.lock()[kind]);
        index.take_if(|(indexed, _)| !indexed.is_same_as(&rules));
        let (_, by_id) = index.get_or_insert_with(|| {
            let all = rules.fleet_wide().into_iter().rev();
            let by_id = all.filter(|rule| internal::is_counted(&self.rulecast, rule));
            let by_id = by_id.filter_map(|rule| Some((rule.fleet_wide()?.flow_id, rule.into())));
            (rules, by_id.collect())
        });
        by_id.get(&flow_id).cloned()
    }
}

impl Issuer for Tokens {
    fn clients(&self) -> u64 {
        self.rulecast.cluster().instances
    }

    async fn issue(&self, Demand { kind, flow_id, count, values }: Demand) -> Option<bool> {
        let rule = self.rule(kind, flow_id)?;
        let args = match &*rule {
            AnyRule::ParamFlow(rule) => arguments(rule.param_idx, Arg::List(values))?,
            _ => Vec::new(),
        };
        // Java does not say who calls, so every call is taken for one that the rule covers.
        let role = rule.role();
        let origin = if role.origin == ANY_ORIGIN { "" } else { role.origin };
        let call = Call::new(role.resource).origin(origin).context(role.reference);
        Some(internal::take_tokens(&self.rulecast, &rule, call.args(&args).count(count)).await)
    }
}

/// The shortest arguments that have `value` at a rule's `paramIdx`.
fn arguments(index: i32, value: Arg<'static>) -> Option<Vec<Arg<'static>>> {
    let length = index.unsigned_abs() as usize + usize::from(index >= 0);
    (length <= MOST_ARGUMENTS).then(|| {
        let mut args: Vec<_> = iter::repeat_n(Arg::Null, length - 1).collect();
        args.insert(if index < 0 { 0 } else { length - 1 }, value);
        args
    })
}
