//! The wiring that a Java Sentinel user knows: a data source, its property, a rule manager.
//!
//! `NacosDataSource`, `EtcdDataSource` and `ZookeeperDataSource` take the place of the file's.

use rulecast::{Engine, RuleConverter, SourceError, file::FileDataSource};

fn main() -> Result<(), SourceError> {
    let engine = Engine::new();
    let source =
        FileDataSource::new("examples/rules/order-service-flow-prod.yaml", RuleConverter::new())?;
    engine.flow().register2property(source.property());

    for rule in engine.flow().rules().iter() {
        let passed = (0..100).filter(|_| engine.entry(&rule.resource).is_ok()).count();
        println!("{}: {passed} of 100 calls passed", rule.resource);
    }
    Ok(())
}
