//! The command on Apollo, which has no presence.

use rulecast_tests::{Center, Product};

use crate::{Sandbox, eventually};

#[test]
fn commands_say_what_is_unacknowledged_until_presence_is_given() {
    let (center, sandbox) = (Center::start(Product::Apollo), Sandbox::new());
    for count in [50, 100] {
        sandbox.write(&count.to_string(), format!("- resource: createOrder\n  count: {count}\n"));
    }
    sandbox.write("fleet/.keep", "");
    let on_it = |line: &str| format!("{line} --source {}", center.url());
    let says = |line: &str, words: &str| {
        let said = sandbox.ok(&on_it(line));
        assert!(said.contains(words) && !said.contains(center.apollo().token()), "{said}");
    };
    says("publish flow 100", "unacknowledged: this source cannot tell which instances are alive");
    let watch = sandbox.spawn(&on_it("watch --instance web-1 --presence ./fleet"));
    watch.line_with("flow: applied");

    sandbox.fails(&on_it("rollout run flow 50"), "RULECAST_PRESENCE");
    sandbox.fails(
        &on_it("rollout start flow 50 --percent 50"),
        "select by instance, label or network",
    );
    says("rollout start flow 50 --instance web-1", "unacknowledged");
    watch.line_with("count 100 -> 50");
    says("status", "  for web-1\n");
    says("status", "the instances are not known");
    says("rollout abort flow", "unacknowledged");
    watch.line_with("count 50 -> 100");
    says("disable --all", "unacknowledged");
    says("enable --all --presence ./fleet", "1 of 1 applied");

    center.apollo().start_gray("shop-flow-prod", "[]", &["*"], &[]);
    eventually(|| sandbox.ok(&on_it("status --presence ./fleet")).contains("(gray release)"));
}
