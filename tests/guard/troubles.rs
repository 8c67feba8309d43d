//! A guarded rollout amid deploys, crashes, outages and other operators.

use std::time::Duration;

use rulecast::{
    control::{
        ControlError, Failure, Guard, Measure, Mover, ProblemType, Progress, Share, Target, Verdict,
    },
    rule::{Kind, Rules},
    status::Channel::{Candidate, Shadow, Stable},
};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    traffic::{Harm, Stream},
    world::{World, rules, simulate},
};

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn limit(count: u32) -> Rules {
    rules(&format!("{{resource: pay, count: {count}}}"))
}

fn guard() -> Guard {
    Guard { bake: seconds(60), ..Guard::default() }
}

/// Runs `test` on eight instances that allow 1,000 calls of `pay`, and have a `search` beside it.
fn on_a_fleet(harm: [Harm; 2], test: impl AsyncFnOnce(&World)) {
    simulate(1, async |random| {
        let stream = |(resource, harm)| Stream { harm, ..Stream::steady(resource, 10.0) };
        let streams = ["pay", "search"].into_iter().zip(harm).map(stream).collect();
        let world = World::new(random, 8, &limit(1000), streams).await;
        world.under_traffic(test(&world)).await;
    });
}

fn on_a_healthy_fleet(test: impl AsyncFnOnce(&World)) {
    on_a_fleet(Default::default(), test);
}

#[track_caller]
fn harm(failure: &Failure) -> (&str, Measure) {
    match failure {
        Failure::Harm { finding } if let Verdict::Harm(excess) = finding.verdict => {
            (&finding.name, excess.measure)
        }
        other => panic!("{other}"),
    }
}

#[test]
fn a_neighbour_s_errors_and_a_slow_tail_are_harm() {
    let cases = [
        ([Harm::None, Harm::Errors(0.2)], ("search", Measure::Errors)),
        ([Harm::None, Harm::Slows(1.0, 3.0)], ("search", Measure::P50)),
        ([Harm::Slows(0.1, 20.0), Harm::None], ("pay", Measure::P95)),
        ([Harm::Slows(0.03, 50.0), Harm::None], ("pay", Measure::P99)),
    ];
    for (harms, (name, measure)) in cases {
        on_a_fleet(harms, async |world| {
            let outcome = world.run(&limit(2000), &guard()).await;
            let found = harm(outcome.failure());
            assert!(
                found == (name, measure) || found.0 == name && measure != Measure::Errors,
                "{found:?}"
            );
            assert_eq!(outcome.steps, ["shadow", "1"]);
        });
    }
}

#[test]
fn harm_to_a_downstream_that_all_share_stops_the_first_canary() {
    for harm in [Harm::Errors(0.1), Harm::Slows(1.0, 3.0)] {
        simulate(1, async |random| {
            let streams = vec![Stream { harm, is_shared: true, ..Stream::steady("pay", 40.0) }];
            let world = World::new(random, 4, &limit(1000), streams).await;
            let outcome = world.under_traffic(world.run(&limit(2000), &guard())).await;
            assert!(
                outcome.failure().to_string().ends_with("stable instances are worse too"),
                "{outcome:?}"
            );
            assert_eq!(outcome.steps, ["shadow", "1"]);
        });
    }
}

#[test]
fn a_breaker_that_opens_does_not_hide_the_errors_that_opened_it() {
    on_a_fleet([Harm::Errors(0.015), Harm::None], async |world| {
        let breaker = b"{resource: pay, grade: 2, count: 1, timeWindow: 30, statIntervalMs: 30000}";
        let plan =
            world.control.plan_publish(&Rules::read(Kind::Degrade, breaker).unwrap().value).await;
        world.control.apply(&plan.unwrap(), "").await.unwrap();
        assert_eq!(
            harm(world.run(&limit(2000), &guard()).await.failure()),
            ("pay", Measure::Errors)
        );
    });
}

#[test]
fn a_canary_that_stops_during_an_outage_has_not_crashed() {
    on_a_healthy_fleet(async |world| {
        let deploy = async {
            world.until(|world| world.count(Candidate) == 1).await;
            sleep(seconds(10)).await;
            world.center.set_down(true);
            world.take(|instance| instance.channel() == Candidate).unwrap().stop().await;
            sleep(seconds(5)).await;
            world.center.set_down(false);
        };
        let (candidate, guard) = (limit(900), guard());
        tokio::join!(world.run(&candidate, &guard), deploy).0.result.unwrap();
    });
}

#[test]
fn a_short_step_waits_on_a_neighbour_that_looks_worse() {
    on_a_fleet([Harm::None, Harm::Errors(0.3)], async |world| {
        let mut guard = Guard { bake: seconds(10), ..guard() };
        guard.limits.min_calls = Some(20);
        let outcome = world.run(&limit(2000), &guard).await;
        assert_eq!(
            (harm(outcome.failure()), outcome.steps.len()),
            (("search", Measure::Errors), 2)
        );
    });
}

#[test]
fn a_pattern_does_not_hide_a_small_resource_that_it_blocks() {
    simulate(1, async |random| {
        let heavy = Stream { heavy: 1.0, ..Stream::steady("api/refund", 1.0) };
        let world =
            World::new(random, 4, &rules(""), vec![Stream::steady("api/search", 50.0), heavy])
                .await;
        let (candidate, guard) = (rules("{resource: 'api/.*', regex: true, count: 5000}"), guard());
        let outcome = world.under_traffic(world.run(&candidate, &guard)).await;
        assert_eq!(
            (harm(outcome.failure()), world.blocked.get()),
            (("api/refund", Measure::Blocks), 0)
        );
    });
}

#[test]
fn a_crash_at_the_end_of_the_last_step_is_still_harm() {
    on_a_healthy_fleet(async |world| {
        let crash = async {
            world.until(|world| world.count(Candidate) == 8).await;
            sleep(seconds(58)).await;
            world.take(|_| true).unwrap().crash_and_stay_listed(seconds(15)).await;
        };
        let (candidate, guard) = (limit(900), guard());
        let (outcome, ()) = tokio::join!(world.run(&candidate, &guard), crash);
        assert!(matches!(outcome.failure(), Failure::Crashed { .. }));
    });
}

#[test]
fn status_gives_the_verdict_that_a_guard_would() {
    on_a_fleet([Harm::Errors(0.5), Harm::None], async |world| {
        let plan = world.control.plan_start(&limit(2000), &Target::share(Share::Count(1))).await;
        world.control.apply(&plan.unwrap(), "").await.unwrap();
        sleep(seconds(30)).await;
        let status = world.status().await;
        assert_eq!(status.problems[0].problem, ProblemType::Harm);
        assert_eq!(
            world.control.plan_promote(Kind::Flow).await.unwrap().notes[0].code,
            "shows-harm"
        );
        let outcome = world.run(&limit(2000), &guard()).await;
        let Failure::Harm { finding } = outcome.failure() else { panic!("{outcome:?}") };
        assert_eq!(status.kinds[0].rollout.as_ref().unwrap().health.harm(), Some(&**finding));
        assert_eq!(
            world.status().await.kinds[0].rollout.as_ref().unwrap().message,
            finding.to_string()
        );
    });
}

#[test]
fn more_blocks_and_a_lack_of_calls_can_be_allowed_for_one_rule_alone() {
    on_a_healthy_fleet(async |world| {
        let candidate = rules(
            "{resource: pay, count: 0}, {resource: search, count: 3}, {resource: idle, count: 0}",
        );
        let mut guard = guard();
        guard.limits.blocks_by_rule.insert("pay".into(), 100.0);
        assert_eq!(
            harm(world.run(&candidate, &guard).await.failure()),
            ("search", Measure::Blocks)
        );
        guard.limits.blocks_by_rule.insert("search".into(), 100.0);
        let outcome = world.run(&candidate, &guard).await;
        assert_eq!(
            outcome.failure().to_string(),
            "not shown to be harmless: idle: no calls on the canaries"
        );
        assert_eq!((world.blocked.get(), outcome.last_step_took.as_secs()), (0, 300));

        guard.limits.accepted.insert("idel".into());
        assert!(matches!(
            world.run(&candidate, &guard).await.result,
            Err(ControlError::NotChanged { .. })
        ));
        guard.limits.accepted = ["idle".into()].into();
        world.run(&candidate, &guard).await.result.unwrap();
    });
}

#[test]
fn a_step_that_takes_everyone_is_compared_with_a_shadow_before_it() {
    on_a_fleet([Harm::Slows(1.0, 3.0), Harm::None], async |world| {
        let guard = Guard { shadow: false, steps: vec![Share::Percent(100.0)], ..guard() };
        let outcome = world.run(&limit(2000), &guard).await;
        assert!(outcome.failure().to_string().contains("on the stable rules before"));
        assert_eq!(outcome.steps, ["shadow", "100%"]);
    });
}

#[test]
fn it_goes_on_through_a_whole_rolling_deploy_at_any_step() {
    for (channel, canaries) in [(Shadow, 8), (Candidate, 1), (Candidate, 2), (Candidate, 8)] {
        on_a_healthy_fleet(async |world| {
            let deploy = async {
                world.until(|world| world.count(channel) == canaries).await;
                for old in 0..8 {
                    sleep(seconds(2)).await;
                    world
                        .take(|instance| instance.id == format!("web-{old}"))
                        .unwrap()
                        .stop()
                        .await;
                    world.add_instance().await;
                }
            };
            let (candidate, guard) = (limit(900), guard());
            let (outcome, ()) = tokio::join!(world.run(&candidate, &guard), deploy);
            outcome.result.unwrap();
        });
    }
}

#[test]
fn a_crash_is_harm_even_if_another_takes_its_place_and_a_poison_gets_only_two() {
    on_a_healthy_fleet(async |world| {
        let (candidate, guard) = (limit(900), guard());
        let crash = async {
            world.until(|world| world.count(Candidate) == 2).await;
            sleep(seconds(10)).await;
            world.take(|instance| instance.channel() == Candidate).unwrap().crash();
            world.add_instance().await;
        };
        let (outcome, ()) = tokio::join!(world.run(&candidate, &guard), crash);
        assert!(
            matches!(outcome.failure(), Failure::Crashed { instances } if instances.len() == 1)
        );

        let poison = async {
            loop {
                sleep(Duration::from_millis(1)).await;
                world
                    .take(|instance| instance.channel() == Candidate)
                    .into_iter()
                    .for_each(|one| one.crash());
            }
        };
        let guard = Guard { shadow: false, ..guard };
        let outcome = tokio::select! { outcome = world.run(&candidate, &guard) => outcome, _ = poison => unreachable!() };
        assert!(matches!(outcome.failure(), Failure::Crashed { .. }));
        assert_eq!(world.count(Stable), 6);
    });
}

#[test]
fn canaries_of_a_dead_guard_go_back_with_the_center_up_or_down_and_the_same_command_resumes() {
    for is_down in [false, true] {
        on_a_healthy_fleet(async |world| {
            let (candidate, guard) = (limit(900), guard());
            assert!(timeout(seconds(150), world.run(&candidate, &guard)).await.is_err());
            assert_eq!(world.count(Candidate), 2);
            world.center.set_down(is_down);
            let died = Instant::now();
            world.until(|world| world.count(Candidate) == 0).await;
            assert!((34..=51).contains(&died.elapsed().as_secs()), "{:?}", died.elapsed());

            world.center.set_down(false);
            for _ in 0..8 {
                world.add_instance().await;
            }
            sleep(seconds(60)).await;
            let status = world.status().await;
            assert_eq!(
                (world.count(Stable), status.kinds[0].rollout.as_ref().unwrap().mover),
                (16, Mover::LostGuard)
            );
            assert_eq!(
                status.problems.iter().map(|one| one.problem).collect::<Vec<_>>(),
                [ProblemType::LostGuard]
            );

            let outcome = world.run(&candidate, &guard).await;
            outcome.result.unwrap();
            assert_eq!(outcome.steps, ["25%", "100%"]);
        });
    }
}

#[test]
fn a_rollout_that_is_moved_by_hand_does_not_expire_and_a_live_guard_goes_on_with_it() {
    on_a_healthy_fleet(async |world| {
        let (candidate, guard) = (limit(900), guard());
        let widen = async |count| {
            let plan =
                world.control.plan_widen(Kind::Flow, &Target::share(Share::Count(count))).await;
            world.control.apply(&plan.unwrap(), "").await.unwrap();
        };
        assert!(timeout(seconds(90), world.run(&candidate, &guard)).await.is_err());
        widen(3).await;
        sleep(seconds(600)).await;
        assert_eq!(world.count(Candidate), 3);

        let interfere = async {
            sleep(seconds(10)).await;
            widen(5).await;
            sleep(seconds(10)).await;
            assert_eq!(world.status().await.kinds[0].rollout.as_ref().unwrap().mover, Mover::Guard);
        };
        tokio::join!(world.run(&candidate, &guard), interfere).0.result.unwrap();
    });
}

#[test]
fn an_outage_is_not_watched_time_and_a_long_one_is_no_health() {
    for (outage, is_promoted) in [(70, true), (280, false)] {
        on_a_healthy_fleet(async |world| {
            let (candidate, guard) =
                (limit(900), Guard { shadow: false, steps: vec![Share::Count(1)], ..guard() });
            let fail = async {
                sleep(seconds(10)).await;
                world.center.set_down(true);
                sleep(seconds(outage)).await;
                assert_eq!(world.count(Candidate), 0);
                world.center.set_down(false);
            };
            let (outcome, ()) = tokio::join!(world.run(&candidate, &guard), fail);
            assert!(outcome.last_step_took >= seconds(300).min(seconds(outage) + guard.bake));
            assert!(outcome.progress.iter().any(|event| matches!(event, Progress::Blind { .. })));
            assert!(if is_promoted {
                outcome.result.is_ok()
            } else {
                matches!(outcome.failure(), Failure::Unwatched { .. })
            });
        });
    }
}

#[test]
fn the_same_command_twice_at_once_promotes_once_and_skips_no_step() {
    on_a_healthy_fleet(async |world| {
        let (candidate, guard, began) = (limit(900), guard(), Instant::now());
        let later = async {
            sleep(seconds(20)).await;
            world.run(&candidate, &guard).await
        };
        let (first, second) = tokio::join!(world.run(&candidate, &guard), later);
        first.result.unwrap();
        second.result.unwrap();
        assert!(began.elapsed() >= 4 * guard.bake);
    });
}

#[test]
fn it_stops_when_someone_publishes_or_promotes() {
    on_a_healthy_fleet(async |world| {
        let (control, guard) = (&world.control, guard());
        for (count, promotes) in [(900, false), (800, true)] {
            let interfere = async {
                sleep(seconds(90)).await;
                let plan = if promotes {
                    control.plan_promote(Kind::Flow).await
                } else {
                    control.plan_publish(&limit(950)).await
                };
                control.apply(&plan.unwrap(), "").await.unwrap();
            };
            let candidate = limit(count);
            let (outcome, ()) = tokio::join!(world.run(&candidate, &guard), interfere);
            assert!(match outcome.result {
                Err(ControlError::PromotedElsewhere) => promotes,
                Err(ControlError::Aborted(_)) => !promotes,
                _ => false,
            });
        }
    });
}

#[test]
fn what_an_open_rollout_writes_follows_neither_its_age_nor_the_growth_of_its_fleet() {
    simulate(1, async |random| {
        let streams =
            (0..20).map(|number| Stream::steady(&format!("GET:/{number}"), 0.002)).collect();
        let world = World::new(random, 2, &limit(1000), streams).await;
        let plan =
            world.control.plan_start(&limit(900), &Target::share(Share::Percent(100.0))).await;
        world.control.apply(&plan.unwrap(), "").await.unwrap();
        for _ in 2..40 {
            world.add_instance().await;
        }
        let mut written = Vec::new();
        for minutes in [30, 30, 60] {
            let before = world.center.state().written;
            world.under_traffic(sleep(seconds(60 * minutes))).await;
            written.push(world.center.state().written - before);
        }
        // Each doubling of its age costs the same.
        assert!(written[2] < written[1] * 5 / 4 && written[2] < 5_000_000, "{written:?}");
    });
}
