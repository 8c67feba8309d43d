//! `Rulecast::from_env`. Each case runs in a process of its own, which has its own variables.

use std::{env, fs, process::Command, thread};

use rulecast::{Builder, Rulecast, SetupError, rule::Kind};

use crate::{Source, passes};

const CASE: &str = "RULECAST_TEST_CASE";

/// Runs the current test again for each case, with a source and that case's variables, and there
/// calls `check` with the case's place.
fn with_variables(source: &Source, cases: &[&[(&str, &str)]], check: impl Fn(usize)) {
    if let Ok(case) = env::var(CASE) {
        return check(case.parse().unwrap());
    }
    for (case, variables) in cases.iter().enumerate() {
        let output = Command::new(env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap()])
            .current_dir(source.url())
            .env_clear()
            .env(CASE, case.to_string())
            .envs([("RULECAST_SOURCE", source.url()), ("RULECAST_APP", "shop")])
            .env("RULECAST_STATE_DIR", "state")
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(text.contains(" 1 passed"), "{variables:?}: {text}");
    }
}

#[test]
fn a_source_an_app_and_an_environment_are_enough_and_the_builder_has_the_last_word() {
    let source = Source::new();
    source.write(Kind::Flow, r#"[{"resource": "a", "count": 0}]"#);
    let variables =
        [("RULECAST_ENV", " prod "), ("RULECAST_TEMPLATE", ""), ("RULECAST_COMMAND_PORT", "false")];
    with_variables(&source, &[&variables], |_| {
        let rulecast = Rulecast::from_env().unwrap();
        assert_eq!(passes(&rulecast, "a", 1), 0);
        assert!(rulecast.identity().is_some() && rulecast.command_port().is_none());
        let staging = Builder::from_env().unwrap().env("staging").start().unwrap();
        assert_eq!(passes(&staging, "a", 1), 1);
    });
}

#[test]
fn each_setting_has_a_variable() {
    let source = Source::new();
    let write = |name, text| fs::write(source.0.path().join(name), text).unwrap();
    write("prod.shop.flow.json", "[{resource: a, count: 0}]");
    write("callers.json", "[{resource: b, limitApp: web}]");
    write("bundled.yaml", "qps: 7");
    let variables = [
        ("RULECAST_ENV", "prod"),
        ("RULECAST_TEMPLATE", "{env}.{app}.{kind}"),
        ("RULECAST_KEYS", "authority = callers,"),
        ("RULECAST_FALLBACKS", "system=bundled.yaml,degrade=[]"),
        ("RULECAST_JOIN_FLEET", "False"),
        ("RULECAST_SNAPSHOTS", "0"),
        ("RULECAST_FIRST_LOAD_TIMEOUT", "20s"),
        ("RULECAST_BLOCK_LOG", "off"),
        ("RULECAST_METRICS_INTERVAL", "10ms"),
        ("RULECAST_COMMAND_PORT", "127.0.0.1:0"),
        ("RULECAST_COMMAND_PORT_WRITABLE", "true"),
    ];
    with_variables(&source, &[&variables], |_| {
        let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().install_recorder();
        let log = fs::File::create("log").unwrap();
        tracing_subscriber::fmt().with_writer(log).init();
        let rulecast = Rulecast::from_env().unwrap();
        assert_eq!([passes(&rulecast, "a", 1), passes(&rulecast, "b", 1)], [0, 0]);
        assert_eq!(rulecast.rules(Kind::System).len(), 1);
        assert!(rulecast.identity().is_none());
        crate::eventually(|| {
            recorder.as_ref().unwrap().render().contains("rulecast_blocked_total")
        });
        let edit =
            crate::http().post(format!("http://{}/setRules", rulecast.command_port().unwrap()));
        assert_eq!(crate::answer(edit.send_form([("type", "flow"), ("data", "[]")])).1, "success");
        drop(rulecast);
        assert!(!fs::exists("state").unwrap());
        assert!(!fs::read_to_string("log").unwrap().contains("rulecast::blocks"));
    });
}

#[test]
fn an_error_names_the_variable_and_shows_no_password() {
    let source = Source::new();
    fs::write(source.0.path().join("broken.yaml"), "[{").unwrap();
    let cases: [&[_]; _] = [
        &[("RULECAST_SOURCE", " ")],
        &[("RULECAST_APP", "")],
        &[("RULECAST_SOURCE", "gopher://ada:hunter2@localhost")],
        &[("RULECAST_PRESENCE", "gopher://ada:hunter2@localhost")],
        &[("RULECAST_CLUSTER", "gopher://ada:hunter2@localhost")],
        &[("RULECAST_APP", "../shop")],
        &[("RULECAST_ENV", "rules")],
        &[("RULECAST_TEMPLATE", "{app}-{kind}"), ("RULECAST_ENV", "prod")],
        &[("RULECAST_INHERIT", "platform,../x")],
        &[("RULECAST_KEYS", "flows=a")],
        &[("RULECAST_KEYS", "flow=a,flow=b")],
        &[("RULECAST_KEYS", "flow=../a")],
        &[("RULECAST_FALLBACKS", "flow=missing.yaml")],
        &[("RULECAST_FALLBACKS", "flow=broken.yaml")],
        &[("RULECAST_JOIN_FLEET", "maybe")],
        &[("RULECAST_FIRST_LOAD_TIMEOUT", "5")],
        &[("RULECAST_BLOCK_LOG", "all")],
        &[("RULECAST_METRICS_INTERVAL", "-1s")],
        &[("RULECAST_COMMAND_PORT", "localhost")],
        &[("RULECAST_DASHBOARD", "localhost:8080")],
        &[("RULECAST_LABELS", "zone")],
        &[("RULECAST_IP", "localhost")],
    ];
    with_variables(&source, &cases, |case| {
        let (error, (variable, value)) = (Rulecast::from_env().unwrap_err(), cases[case][0]);
        let text = error.to_string();
        assert!(text.starts_with(variable) && !text.contains("hunter2"), "{text}");
        match error {
            SetupError::MissingVariable(name) => assert_eq!((name, value.trim()), (variable, "")),
            SetupError::BadVariable { name, .. } | SetupError::Variable(name, _) => {
                assert_eq!(name, variable)
            }
            other => panic!("{other:?}"),
        }
    });
}
