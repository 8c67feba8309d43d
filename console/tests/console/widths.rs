//! Every page, in both languages, on a phone, a small screen and a large one.
//!
//! With `RULECAST_TEST_SCREENSHOTS=DIR` it also saves a picture of each.

use std::{env, fs, path::Path};

use rulecast::rule::Kind;
use serde_json::json;

use crate::{
    browser::Browser,
    stage::{SHOP, Stage, any_port, at},
};

/// What sticks out of the page or the dialog, and the English words that are broken over two lines.
const FLAWS: &str = "(() => {
    const root = document.querySelector('dialog') ?? document.documentElement;
    const boxes = [root, ...root.querySelectorAll('.scroll')];
    const flaws = boxes.filter(e => e.scrollWidth > e.clientWidth).map(() => 'it scrolls sideways');
    const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    for (let text; (text = texts.nextNode()); ) {
        for (const { 0: word, index } of text.data.matchAll(/[A-Za-z]{2,}/g)) {
            const range = new Range();
            range.setStart(text, index);
            range.setEnd(text, index + word.length);
            if (new Set([...range.getClientRects()].map(box => box.y)).size > 1) flaws.push(word);
        }
    }
    const labels = [...root.querySelectorAll('.chart text')];
    return [...flaws, ...labels.filter(e => e.getBoundingClientRect().height < 10).map(() => 'tiny')];
})()";

fn rules(count: u32) -> String {
    format!(
        "[{{resource: createOrder, count: {count}}}, {{resource: cancleOrder, count: 5}},
          {{resource: searchProducts, count: 20, controlBehavior: queue, maxQueueingTimeMs: 5}},
          {{resource: exportReport, count: 90, clusterMode: true, clusterConfig: {{flowId: 1, thresholdType: 1}}}}]"
    )
}

fn busy_shop() -> Stage {
    let mut stage = Stage::new(None, 0);
    stage.center.write(
        "platform-flow-prod",
        "[{resource: createOrder, count: 50}, {resource: login, count: 9}]",
    );
    stage.center.write("warehouse-flow-prod", "[{");
    stage.write(Kind::Authority, "[{resource: exportReport, limitApp: crawler, strategy: deny}]");
    [100, 200].into_iter().for_each(|count| stage.console.publish(SHOP, &rules(count)));
    for (id, zone) in [("web-1", "a"), ("web-2", "a"), ("web-3", "b")] {
        stage.join(id, |it| it.inherit("platform").label("zone", zone).command_port(any_port()));
    }
    let (edit, who) = (stage.console.edit(SHOP, &rules(10)), json!({ "labels": "zone=b" }));
    stage.console.carry_out(SHOP, json!({ "action": "start", "edit": edit, "who": who }));
    let off = json!({ "off": true, "scope": { "resource": "login" }, "time": "2h" });
    let off = json!({ "change": off, "message": "it blocks real customers" });
    stage.console.post(&at(SHOP, "switches/apply"), &off);
    stage
}

fn inspect(page: &Browser, name: &str) {
    page.until("all answers", || page.value("document.querySelector('.loading')").is_null());
    for width in [390, 1024, 1440] {
        page.resize(width, 900);
        assert_eq!(page.value(FLAWS), json!([]), "{name} at {width} px");
        if let Some(directory) = env::var_os("RULECAST_TEST_SCREENSHOTS") {
            let whole = "document.querySelector('dialog') ? 900 : document.body.scrollHeight";
            page.resize(width, page.value(whole).as_u64().unwrap() as u32);
            let file = Path::new(&directory).join(format!("{name}-{width}.png"));
            fs::write(file, page.screenshot()).unwrap();
        }
    }
}

#[test]
fn nothing_sticks_out_and_no_word_is_broken() {
    let stage = busy_shop();
    let _calls = ["createOrder", "searchProducts"].map(|resource| stage.drive(resource));
    let page = stage.open();
    page.set_threshold("cancleOrder", 6).see("Unpublished edits");
    let english = [
        "Edit createOrder",
        "Review…",
        "Under a guard",
        "Promote…",
        "Switch off…",
        "Cancel",
        "中文",
    ];
    let chinese = [
        "编辑 createOrder",
        "检查变更…",
        "自动守护灰度",
        "全量发布…",
        "停用规则…",
        "取消",
        "English",
    ];
    for (language, words) in [("en", english), ("zh", chinese)] {
        let [edit, review, guard, promote, off, cancel, other_language] = words;
        for (name, sign, dialogs) in [
            ("rules", "login", &[("form", &[edit][..]), ("review", &[review, guard])][..]),
            ("fleet", "web-3", &[]),
            ("history", "#3", &[]),
            ("switches", "customers", &[("switch", &[off])]),
            ("traffic", "cancleOrder", &[]),
            ("rollouts", "ms", &[("promote", &[promote])]),
            ("overview", "warehouse", &[]),
        ] {
            inspect(
                page.go_to(&stage.console.page(name, SHOP)).see(sign),
                &format!("{name}-{language}"),
            );
            for (dialog, clicks) in dialogs {
                clicks.iter().for_each(|name| _ = page.click(name));
                inspect(&page, &format!("{dialog}-{language}"));
                page.click(cancel);
            }
        }
        page.click(other_language);
    }
}
