//! Makes every Rust sample in the README and the manual a doctest.

macro_rules! pages {
    ($($name:ident: $path:literal,)+) => {$(
        #[doc = include_str!(concat!("../", $path))]
        mod $name {}
    )+};
}

pages! {
    readme: "README.md",
    readme_zh: "README.zh.md",
    coming_from_java: "docs/coming-from-java.md",
    command_port: "docs/command-port.md",
    custom_store: "docs/custom-store.md",
    environments: "docs/environments.md",
    failures: "docs/failures.md",
    first_service: "docs/first-service.md",
    fleet_limits: "docs/fleet-limits.md",
    gateway_rules: "docs/gateway-rules.md",
    rollout: "docs/rollout.md",
    rule_files: "docs/rule-files.md",
    rules: "docs/rules.md",
    service: "docs/service.md",
    shared_rules: "docs/shared-rules.md",
    apollo: "docs/apollo.md",
    redis: "docs/redis.md",
    consul: "docs/consul.md",
    sources: "docs/sources.md",
    testing: "docs/testing.md",
}
