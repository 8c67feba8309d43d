use serde::Serialize;

use super::{Field, Unused};
use crate::read::{Diagnostic, Fields};

/// Settings for Java's token server. Rulecast has none, and only passes them on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ClusterConfig {
    #[serde(flatten)]
    known: serde_json::Map<String, serde_json::Value>,
    #[serde(flatten)]
    unused: Unused,
}

const NUMBERS: [Field; 9] = [
    Field::FlowId,
    Field::ThresholdType,
    Field::SampleCount,
    Field::WindowIntervalMs,
    Field::Strategy,
    Field::ResourceTimeout,
    Field::ClientOfflineTime,
    Field::ResourceTimeoutStrategy,
    Field::AcquireRefuseStrategy,
];

impl ClusterConfig {
    /// Reads `clusterMode` and `clusterConfig`. A mode that Java would drop the rule for is off.
    pub(super) fn read(
        fields: &mut Fields<'_, '_>,
    ) -> Result<(bool, Option<Box<Self>>), Diagnostic> {
        let config = fields.object(Field::ClusterConfig, |fields| {
            let mut config = serde_json::Map::new();
            for field in NUMBERS {
                let number = fields.get::<i64>(field)?;
                config.extend(number.map(|number| (field.to_string(), number.into())));
            }
            let field = Field::FallbackToLocalWhenFail;
            config.extend(fields.get::<bool>(field)?.map(|flag| (field.to_string(), flag.into())));
            Ok(Box::new(Self { known: config, unused: fields.unused() }))
        })?;
        let wanted = fields.get(Field::ClusterMode)?.unwrap_or(false);
        let usable = config.as_ref().is_some_and(|config| config.suits_java());
        let note = if usable {
            "is not supported: each instance enforces the whole count on its own"
        } else {
            "is read as false, since clusterConfig lacks a flowId or is invalid: \
             each instance enforces the whole count on its own"
        };
        fields.warn_if(wanted, Field::ClusterMode, note);
        Ok((wanted && usable, config))
    }

    fn suits_java(&self) -> bool {
        let number = |field: Field, default| {
            self.known.get(field.name()).and_then(serde_json::Value::as_i64).unwrap_or(default)
        };
        let (samples, window) =
            (number(Field::SampleCount, 10), number(Field::WindowIntervalMs, 1000));
        number(Field::FlowId, 0) > 0
            && samples > 0
            && window > 0
            && window % samples == 0
            && number(Field::Strategy, 0) == 0
    }
}
