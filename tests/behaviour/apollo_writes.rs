//! Writing to a center that has no compare-and-swap, and that releases everyone's drafts.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, mpsc},
    thread,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use rulecast::{
    Layout,
    control::{Control, Target},
    rule::{Kind, Rules},
    store::{Key, Store, StoreError, Stored},
};
use rulecast_tests::{ApolloApi, Center, PATIENCE, eventually};

use crate::{
    apollo::{control, namespace},
    instance::ENV,
    stage::{RUNTIME, Stage, assert_names, blocking, open, wait},
};

fn replace(store: &Store, key: &Key, text: &str) -> Result<Stored, StoreError> {
    let version = wait(store.read(key))?.map(|stored| stored.version);
    wait(store.write(key, version.as_ref(), text.as_bytes()))
}

/// The names of the items that the portal would show as waiting for a release.
fn unreleased(apollo: &ApolloApi) -> Vec<String> {
    let drafts: BTreeMap<_, _> =
        apollo.drafts().into_iter().map(|[name, value, _]| (name, value)).collect();
    let released = apollo.released();
    let mut names: Vec<_> = drafts.keys().chain(released.keys()).cloned().collect();
    names.retain(|name| drafts.get(name) != released.get(name));
    names.sort();
    names.dedup();
    names
}

/// The namespace's URL, by way of a relay to the portal. Before the first request whose line has
/// both `words`, the relay does `act`, and then passes the request on if that says so.
fn intercepted(
    apollo: &ApolloApi,
    words: [&'static str; 2],
    act: impl FnOnce() -> bool + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = apollo
        .url()
        .replace(apollo.portal(), &format!("http://{}", listener.local_addr().unwrap()));
    let (portal, act) = (apollo.portal().replace("http://", ""), Arc::new(Mutex::new(Some(act))));
    thread::spawn(move || {
        for mut client in listener.incoming().take(50).flatten() {
            let (mut server, act) = (TcpStream::connect(&portal).unwrap(), act.clone());
            let (mut answers, mut back) =
                (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || std::io::copy(&mut answers, &mut back));
            thread::spawn(move || {
                let mut buffer = [0; 65_536];
                while let Ok(length @ 1..) = client.read(&mut buffer) {
                    let text = String::from_utf8_lossy(&buffer[..length]);
                    let is_it = text
                        .lines()
                        .next()
                        .is_some_and(|line| words.iter().all(|word| line.contains(word)));
                    let due = act.lock().take_if(|_| is_it);
                    if due.is_some_and(|act| !act()) || server.write_all(&buffer[..length]).is_err()
                    {
                        break;
                    }
                }
                let _ = [client, server].map(|socket| socket.shutdown(std::net::Shutdown::Both));
            });
        }
    });
    url
}

const THE_RELEASE: [&str; 2] = ["POST ", "/releases"];

pub fn another_persons_draft_is_never_released(stage: &Stage) {
    let (apollo, key) = (namespace(stage), stage.key.as_str());
    apollo.try_draft(key, "[]", "ask payments before changing").unwrap();
    apollo.publish("timeout", "1");
    let (store, before) = (open(&apollo.url()), apollo.released());
    for (item, draft) in
        [("timeout", Some("2")), ("timeout", None), ("new", Some("")), (key, Some("[ ]"))]
    {
        apollo.draft(item, draft);
        let Err(StoreError::Unreleased { items, .. }) = replace(&store, &stage.key, "[1]") else {
            panic!("{item} was not in the way");
        };
        assert_eq!((items, unreleased(&apollo)), (vec![item.into()], vec![item.into()]));
        assert_eq!(apollo.released(), before);
        apollo.draft(item, before.get(item).map(String::as_str));
    }
    apollo.try_draft(key, "[]", "ask payments before changing").unwrap();
    replace(&store, &stage.key, "[1]").unwrap();
    replace(&open(&apollo.url()), &stage.key, "[2]").unwrap();
    assert_eq!(apollo.drafts()[0], [key, "[2]", "ask payments before changing"]);
    assert_eq!((unreleased(&apollo), apollo.drafts().len()), (Vec::new(), 3), "one ticket stays");
}

pub fn a_draft_that_slips_into_the_release_is_taken_back(stage: &Stage) {
    let (apollo, key) = (namespace(stage), stage.key.as_str());
    apollo.publish(key, "[]");
    let (person, before) = (apollo.clone(), apollo.released());
    let url = intercepted(&apollo, THE_RELEASE, move || {
        person.try_draft("late", "unfinished", "").is_ok()
    });
    assert_names(replace(&open(&url), &stage.key, "[1]"), "unreleased edits of late, by apollo,");
    assert_eq!((apollo.released(), unreleased(&apollo)), (before, vec!["late".into()]));
}

pub fn a_person_who_publishes_meanwhile_wins(stage: &Stage) {
    let (apollo, key) = (namespace(stage), stage.key.to_string());
    // The first comes between the comparison and our draft, and the second just before our release.
    for (moment, theirs) in [(["PUT ", "/items/shop"], "[1]"), (THE_RELEASE, "[2]")] {
        apollo.publish(&key, "[]");
        let (person, item) = (apollo.clone(), key.clone());
        let url = intercepted(&apollo, moment, move || {
            person.publish(&item, theirs);
            true
        });
        assert_eq!(
            replace(&open(&url), &stage.key, "[0]"),
            Err(StoreError::Conflict(stage.key.clone()))
        );
        assert_eq!(apollo.released()[&key], theirs);
        assert!(!unreleased(&apollo).contains(&key));
    }
}

pub fn a_killed_writers_draft_is_taken_back(stage: &Stage) {
    let (apollo, key) = (namespace(stage), stage.key.clone());
    apollo.publish(key.as_str(), "[]");
    let ((reached, is_there), (_alive, killed)) = (mpsc::channel(), mpsc::channel::<()>());
    let url = intercepted(&apollo, THE_RELEASE, move || {
        reached.send(()).is_ok() && killed.recv().is_ok()
    });
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.spawn(async move {
        let store = open(&url);
        let version = store.read(&key).await.unwrap().unwrap().version;
        store.write(&key, Some(&version), b"[1]").await
    });
    is_there.recv_timeout(PATIENCE).unwrap();
    drop(runtime);
    assert!(unreleased(&apollo).contains(&stage.key.to_string()));

    replace(&open(&apollo.url()), &"other".parse().unwrap(), "[2]").unwrap();
    assert_eq!((&*apollo.released()[stage.key.as_str()], unreleased(&apollo)), ("[]", Vec::new()));
}

pub fn a_write_that_is_cut_off_or_dropped_leaves_no_draft(stage: &Stage) {
    let (apollo, key) = (namespace(stage), stage.key.clone());
    apollo.publish(key.as_str(), "[]");
    let store = open(&intercepted(&apollo, THE_RELEASE, || false));
    let version = wait(store.read(&key)).unwrap().unwrap().version;
    let cut_off = wait(store.swap(&key, Some(&version), b"[1]"));
    assert!(matches!(cut_off, Err(StoreError::Unreachable(_))), "{cut_off:?}");
    assert_eq!(unreleased(&apollo), [""; 0]);

    let (reached, is_there) = mpsc::channel();
    let store =
        open(&intercepted(&apollo, ["PUT ", "/items/shop"], move || reached.send(()).is_ok()));
    let swap = RUNTIME.spawn(async move { store.swap(&key, Some(&version), b"[2]").await });
    is_there.recv_timeout(PATIENCE).unwrap();
    swap.abort();
    eventually("it ends all the same", || apollo.released()[stage.key.as_str()] == "[2]");
}

pub fn a_tokens_rate_limit_is_outlasted(stage: &Stage) {
    let apollo = namespace(stage);
    let limited = apollo.limited_to(&stage.app, 2);
    eventually("it is throttled", || {
        let attempt = limited.try_draft(stage.key.as_str(), "[]", "");
        attempt.is_err_and(|error| error.to_string().contains("429"))
    });
    apollo.release();
    replace(&open(&limited.url()), &stage.key, "[1]").unwrap();
    assert_eq!((&*apollo.released()[stage.key.as_str()], unreleased(&apollo)), ("[1]", Vec::new()));
}

pub fn many_creators_leave_one_sound_item(stage: &Stage) {
    let apollo = namespace(stage);
    let stores = [(); 6].map(|()| open(&apollo.url()));
    for name in ["plain", "in/a/folder", "订单:限流"] {
        let key: Key = name.parse().unwrap();
        let texts = ["[0]", "[1]", "[2]", "[3]", "[4]", "[5]"];
        let creations =
            stores.iter().zip(texts).map(|(store, text)| store.write(&key, None, text.as_bytes()));
        let (won, lost): (Vec<_>, Vec<_>) =
            wait(join_all(creations)).into_iter().partition(Result::is_ok);
        assert_eq!(lost, vec![Err(StoreError::Conflict(key)); 5]);
        assert_eq!(apollo.released()[name].as_bytes(), &*won[0].as_ref().unwrap().bytes);
        assert_eq!(apollo.drafts().iter().filter(|[item, ..]| item == name).count(), 1);
    }
}

pub fn the_portal_of_another_environment_is_not_written(stage: &Stage) {
    let (ours, other) = (stage.center().apollo(), Center::start(stage.product));
    stage.publish(stage.center(), "first");
    let (theirs, key) = (other.apollo(), stage.key.rollout());
    let url =
        ours.url().replace(ours.portal(), theirs.portal()).replace(ours.token(), theirs.token());
    assert_names(replace(&open(&url), &key, "{}"), "of the same environment");
    assert!(theirs.released().is_empty() && theirs.drafts().is_empty());
}

pub fn a_file_is_written_whole_and_stays_the_first_item(stage: &Stage) {
    let apollo = stage.center().apollo().create_namespace(&format!("{}.json", stage.app));
    let layout =
        Layout::new(&stage.app, Some(ENV)).unwrap().with_key(Kind::Flow, "content").unwrap();
    let control = Control::new(open(&apollo.url()), layout, "operator");
    let rules = |resource| Rules::read(Kind::Flow, blocking(resource).as_bytes()).unwrap().value;
    let apply =
        |plan: Result<_, _>| assert_eq!(wait(control.apply(&plan.unwrap(), "")).unwrap().notes, []);
    apply(wait(control.plan_publish(&rules("first"))));
    apply(wait(control.plan_publish(&rules("second"))));
    apply(wait(control.plan_rollback(Kind::Flow, None)));
    assert_eq!(apollo.drafts()[0][..2], ["content".into(), rules("first").to_json()]);
    assert_eq!(unreleased(&apollo), [""; 0]);
}

pub fn a_document_of_the_limit_has_a_history_and_rollouts(stage: &Stage) {
    let (apollo, key) = (namespace(stage), stage.key.as_str());
    let control = control(stage, open(&apollo.url()));
    // Quotes double in a rollout, and each of these characters is three bytes.
    let text = |number: usize| {
        let rules: String =
            (0..500).map(|n| format!(r#"{{"resource":"订单{n}","count":{number}}},"#)).collect();
        let last = |name: &str| format!(r#"[{rules}{{"resource":"{name}","count":0}}]"#);
        last(&"限".repeat(20_000 - last("").chars().count()))
    };
    let rules = |number| Rules::read(Kind::Flow, text(number).as_bytes()).unwrap().value;
    let reason = format!("为什么{}", "\"".repeat(490));
    let apply = |plan: Result<_, _>| {
        assert_eq!(wait(control.apply(&plan.unwrap(), &reason)).unwrap().notes, [])
    };
    let builder = rulecast::Rulecast::builder(&apollo.url(), &stage.app).env(ENV).instance("web");
    let instance = builder.state_dir(None).start().unwrap();
    let comes_to_run =
        |number| eventually("the rules", || instance.rules(Kind::Flow) == rules(number));

    apply(wait(control.plan_publish(&rules(1))));
    let web = Target { instances: ["web".into()].into(), ..Target::default() };
    for candidate in [2, 3] {
        apply(wait(control.plan_start(&rules(candidate), &web)));
        comes_to_run(candidate);
        apply(if candidate == 2 {
            wait(control.plan_abort(Kind::Flow))
        } else {
            wait(control.plan_promote(Kind::Flow))
        });
    }
    assert_eq!(apollo.released()[key].chars().count(), 20_000);
    apply(wait(control.plan_rollback(Kind::Flow, None)));
    comes_to_run(1);

    // The index outgrows an item, and the texts their share of the namespace.
    let small =
        |number| Rules::read(Kind::Flow, blocking(&format!("r{number}")).as_bytes()).unwrap().value;
    (4..7).for_each(|number| apply(wait(control.plan_publish(&rules(number)))));
    (0..18).for_each(|number| apply(wait(control.plan_publish(&small(number)))));
    let released = apollo.released();
    assert!(released[&format!("{key}.history")].starts_with("rulecast.part."));
    assert!(released.values().map(String::len).sum::<usize>() < 200_000);
    assert_eq!(wait(control.history(Kind::Flow)).unwrap().len(), 27);
    apply(wait(control.plan_rollback(Kind::Flow, Some(9))));
    comes_to_run(6);
    assert_eq!(unreleased(&apollo), [""; 0]);
}
