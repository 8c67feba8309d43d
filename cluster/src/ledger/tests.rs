use super::*;
use crate::backend::{Ask, Grant};

const START: Nanos = 1_700_000_000 * SECOND;
const SECOND: Nanos = 10 * TICK;
const MILLISECOND: Nanos = TICK / 100;

/// The ledger of the instance of this rank.
fn ledger(total: u64, instances: u64, rank: u64) -> Ledger {
    let seat = Seat { place: (rank as f64 + 0.5) / instances as f64, is_even: true };
    let mut ledger = Ledger::default();
    ledger.allow(Allowance::new(total as f64, instances, instances, seat, 1));
    ledger
}

fn call(ledger: &mut Ledger, count: u64, now: Nanos, stance: Stance) -> Ruling {
    ledger.arrive(count, now, true);
    ledger.decide(count, now, stance, true)
}

/// The passes in each second, of an instance that has a call each millisecond.
fn seconds(ledger: &mut Ledger, from: Nanos, seconds: u64) -> Vec<u64> {
    let mut passes = |second| {
        let times = (0..1000).map(|call| from + second * SECOND + call * MILLISECOND);
        times.filter(|&now| call(ledger, 1, now, Stance::Alone) == Ruling::Pass).count() as u64
    };
    (0..seconds).map(&mut passes).collect()
}

#[test]
fn the_shares_add_up_to_the_total_in_every_second() {
    for (total, instances) in [(200, 4), (10, 4), (10, 3), (199, 100), (1000, 7), (7, 7)] {
        let each =
            (0..instances).map(|rank| seconds(&mut ledger(total, instances, rank), START, 3));
        let fleet = each.fold([0; 3], |sum, one| [0, 1, 2].map(|at| sum[at] + one[at]));
        assert_eq!(fleet, [total; 3], "{total} on {instances}");
    }
}

#[test]
fn a_share_under_one_call_passes_the_first_and_then_keeps_its_rate() {
    let mut ledger = ledger(2, 8, 3);
    assert_eq!(seconds(&mut ledger, START, 9), [1, 0, 0, 0, 1, 0, 0, 0, 1]);
    let refusal = call(&mut ledger, 1, START + 9 * SECOND, Stance::Alone);
    assert_eq!(refusal, Ruling::Refuse(Some(START + 12 * SECOND)));
}

#[test]
fn a_batch_passes_if_the_total_has_room_for_it() {
    let mut ledger = ledger(100, 10, 0);
    assert_eq!(call(&mut ledger, 101, START, Stance::Alone), Ruling::Refuse(None));
    assert_eq!(call(&mut ledger, 30, START, Stance::Alone), Ruling::Pass);
    assert_eq!(seconds(&mut ledger, START, 4), [0, 0, 0, 10]);
}

#[test]
fn a_refusal_says_when_the_share_has_room() {
    let mut ledger = ledger(4, 2, 0);
    for at in [0, 3 * TICK] {
        assert_eq!(call(&mut ledger, 1, START + at, Stance::Alone), Ruling::Pass);
    }
    let mut refusal = |count| call(&mut ledger, count, START + 5 * TICK, Stance::Alone);
    assert_eq!(refusal(1), Ruling::Refuse(Some(START + SECOND)));
    assert_eq!(refusal(2), Ruling::Refuse(Some(START + SECOND + 3 * TICK)));
}

#[test]
fn after_a_failure_nobody_takes_more_than_it_had_until_the_window_has_turned() {
    // It got 10 of the 100, and the other instance has the rest in its window.
    let mut ledger = ledger(100, 2, 0);
    ledger.receive(
        &Ask::default(),
        &Grant { tokens: [10, 0], is_contended: true, ..Grant::default() },
        START,
    );
    (0..10).for_each(|_| assert_eq!(call(&mut ledger, 1, START, Stance::Counting), Ruling::Pass));
    let passed = seconds(&mut ledger, START, 3);
    assert_eq!((passed[0], passed[2]), (0, 50));
}

#[test]
fn a_call_that_read_the_clock_before_an_answer_is_not_refused_for_that() {
    let (mut ledger, answered) = (ledger(100, 2, 0), START + MILLISECOND);
    ledger.receive(&Ask::default(), &Grant { at: Some(answered), ..Grant::default() }, answered);
    assert_eq!(call(&mut ledger, 1, START, Stance::Counting), Ruling::Wait);
}

#[test]
fn a_clock_that_is_set_back_neither_blocks_for_long_nor_frees_the_window() {
    let mut ledger = ledger(100, 2, 0);
    assert_eq!(seconds(&mut ledger, START, 1), [50]);
    assert_eq!(
        call(&mut ledger, 50, START - 3600 * SECOND, Stance::Alone),
        Ruling::Refuse(Some(START - 3600 * SECOND + TICK))
    );
    assert_eq!(seconds(&mut ledger, START - 3600 * SECOND, 2), [50, 50]);
}

/// Runs random calls against a backend that grants all that is asked, and gives what it was
/// charged in the end, the passes, the calls that waited, and the asks.
fn run(seed: u64, gap: Nanos, total: u64) -> [u64; 4] {
    let (mut random, mut ledger) = (fastrand::Rng::with_seed(seed), ledger(total, 2, 0));
    let [mut charged, mut passed, mut waited, mut asks] = [0_u64; 4];
    let mut settle = |ledger: &mut Ledger, now| {
        while let Some(ask) = ledger.ask(now, true) {
            let tokens = [ask.need + ask.lease[0], ask.lease[1]].map(|tokens| tokens.min(total));
            let corrected: i64 = ask.corrections.iter().map(|(_, tokens)| tokens).sum();
            charged = (charged + tokens[0] + tokens[1]).checked_add_signed(corrected).unwrap();
            ledger.receive(&ask, &Grant { at: Some(now), tokens, ..Grant::default() }, now);
            asks += 1;
        }
        ledger.next_review(now, true)
    };
    let (mut now, mut review) = (START, None);
    while now < START + 5 * SECOND || review.is_some() {
        now += random.u64(1..2 * gap);
        while let Some(at) = review.filter(|&at| at <= now) {
            review = settle(&mut ledger, at);
        }
        if now < START + 5 * SECOND {
            if call(&mut ledger, 1, now, Stance::Counting) == Ruling::Wait {
                ledger.begin_wait(1);
                review = settle(&mut ledger, now);
                assert_eq!(ledger.resume(1, now, Stance::Counting), Ruling::Pass);
                waited += 1;
            } else if ledger.take_urgency() {
                review = settle(&mut ledger, now);
            }
            passed += 1;
        }
    }
    [charged, passed, waited, asks]
}

#[test]
fn the_backend_ends_up_charged_with_exactly_the_passes() {
    for seed in 0..40 {
        let gap = (MILLISECOND / 4) << (seed % 10);
        let [charged, passed, ..] = run(seed, gap, 1 << (4 + seed % 17));
        assert_eq!(charged, passed, "seed {seed}");
    }
}

#[test]
fn busy_calls_live_on_leases_and_a_low_limit_asks_for_each() {
    let [_, passed, waited, asks] = run(1, MILLISECOND / 10, 100_000);
    assert!(passed > 49_000 && waited < 20 && asks < 100, "{passed} {waited} {asks}");
    let [_, passed, waited, _] = run(1, 5 * MILLISECOND, 50);
    assert_eq!(waited, passed);
}

#[test]
fn calls_that_cannot_wait_waste_few_tokens_of_a_backend_that_takes_none_back() {
    // The share is one call in ten seconds, so these live on leases.
    let (mut ledger, mut taken, mut passed) = (ledger(10, 100, 0), 0, 0);
    for now in (0..2000).map(|step| START + step * 10 * MILLISECOND) {
        if now % (SECOND / 2) == 0 {
            ledger.arrive(1, now, false);
            passed += u64::from(ledger.decide(1, now, Stance::Counting, false) == Ruling::Pass);
        }
        if let Some(ask) = ledger.ask(now, false) {
            taken += ask.lease[0] + ask.lease[1];
            ledger.receive(&ask, &Grant { tokens: ask.lease, ..Grant::default() }, now);
        }
    }
    assert!(passed >= 38 && taken <= passed + 3, "{passed} of {taken}");
}
