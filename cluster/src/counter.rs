//! One counter at work: calls take tokens from its ledger, and a task settles that with the backend.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_timer::Delay;
use futures_util::future::{Either, select};
use parking_lot::{Mutex, MutexGuard};
use rulecast_engine::internal::{Claim, Decision, Nanos, Refused, Verdict};
use tokio::{sync::Notify, time::timeout};

use crate::{
    backend::{Ask, Reply},
    ledger::{Ledger, Ruling, Stance, TICK},
    link::{ANSWER_TIME, Link, Turn},
    terms::Terms,
};

/// How long a call waits for the backend. Timers are late, and 20 ms is the promise.
const PATIENCE: Duration = Duration::from_millis(15);
/// For how long a counter that the backend has declined does without it.
const DECLINED_FOR: Nanos = 10 * TICK;

pub(crate) struct Counter {
    account: Mutex<Account>,
    link: Arc<Link>,
    /// What the backend knows the counter's value by. It is empty for a rule's only counter, and
    /// `None` where no backend is to be asked.
    name: Option<Box<[u8]>>,
    /// Has the task ask at once.
    prompt: Notify,
    /// Tells the waiting calls to look again.
    answered: Notify,
}

struct Account {
    ledger: Ledger,
    terms: Arc<Terms>,
    /// What is to be taken out of the counter of earlier terms.
    withdrawal: Option<Box<(Ask, Arc<Terms>)>>,
    left_behind: Option<Box<LeftBehind>>,
    declined_until: Nanos,
    has_task: bool,
}

/// The tokens that a canary has left in the others' counter, which is not to be told of them again.
struct LeftBehind {
    pool: String,
    by_bucket: Vec<(u64, u64)>,
}

impl Counter {
    pub fn new(
        link: Arc<Link>,
        name: Option<Box<[u8]>>,
        terms: &Arc<Terms>,
        own: Option<u32>,
    ) -> Arc<Self> {
        let mut ledger = Ledger::default();
        ledger.allow(terms.allowance(own));
        let account = Account {
            ledger,
            terms: terms.clone(),
            withdrawal: None,
            left_behind: None,
            declined_until: 0,
            has_task: false,
        };
        Arc::new(Self {
            account: account.into(),
            link,
            name,
            prompt: Notify::new(),
            answered: Notify::new(),
        })
    }

    /// Decides a call under `terms`, unless later ones are known.
    #[inline]
    pub fn take(self: &Arc<Self>, terms: &Arc<Terms>, claim: &Claim<'_>) -> Decision {
        let (count, now) = (claim.count.into(), self.link.to_backend_time(claim.now));
        let mut account = self.account.lock();
        if terms.serial > account.terms.serial {
            account.adopt(terms, claim.value.as_ref().and_then(|value| value.threshold));
        }
        let stance = self.stance(&account, now);
        let may_wait = claim.may_wait && stance != Stance::Slow;
        account.ledger.arrive(count, now, may_wait);
        let ruling = match stance {
            Stance::Alone if self.lets_all_pass(&account) => account.ledger.spend(count),
            _ if claim.is_tentative => Ruling::Wait,
            _ => account.ledger.decide(count, now, stance, may_wait),
        };
        if ruling == Ruling::Wait {
            account.ledger.begin_wait(count);
            self.attend(account, stance, ruling);
            let waiter =
                Waiter { counter: self.clone(), count, deadline: Instant::now() + PATIENCE };
            return Decision::Later(Box::pin(waiter.verdict()));
        }
        self.attend(account, stance, ruling);
        Decision::Now(self.verdict(ruling))
    }

    /// Tells a backend that is back what has passed, even if no call comes, and waits for its answer.
    pub async fn catch_up(self: Arc<Self>) {
        let answered = self.answered.notified();
        {
            let (mut account, now) = (self.account.lock(), self.link.backend_time());
            let stance = self.stance(&account, now);
            if stance == Stance::Alone || !account.ledger.doubt(now) {
                return;
            }
            self.attend(account, stance, Ruling::Pass);
        }
        _ = timeout(ANSWER_TIME, answered).await;
    }

    #[inline]
    fn stance(&self, account: &Account, now: Nanos) -> Stance {
        match self.link.stance() {
            _ if self.name.is_none() || now < account.declined_until => Stance::Alone,
            Stance::Counting | Stance::Slow if account.terms.only_reports => Stance::Reporting,
            stance => stance,
        }
    }

    fn lets_all_pass(&self, account: &Account) -> bool {
        !account.terms.falls_back && self.name.is_some()
    }

    #[inline]
    fn verdict(&self, ruling: Ruling) -> Verdict {
        match ruling {
            Ruling::Refuse(at) => {
                Err(Refused { retry_at: at.map_or(0, |at| self.link.to_engine_time(at)) })
            }
            Ruling::Pass | Ruling::Wait => Ok(()),
        }
    }

    /// Sees to it that the backend hears what a ruling has left to settle.
    #[inline]
    fn attend(
        self: &Arc<Self>,
        mut account: MutexGuard<'_, Account>,
        stance: Stance,
        ruling: Ruling,
    ) {
        let is_urgent = account.ledger.take_urgency() || ruling == Ruling::Wait;
        if account.has_task {
            drop(account);
            if is_urgent {
                self.prompt.notify_one();
            }
        } else if stance != Stance::Alone && (is_urgent || ruling == Ruling::Pass) {
            let turn = self.link.take_turn();
            account.has_task = turn.is_some();
            drop(account);
            turn.into_iter().for_each(|turn| self.link.spawn(self.clone().settle(turn)));
        }
    }

    /// Asks the backend, one ask at a time, until nothing is left to settle.
    async fn settle(self: Arc<Self>, _turn: Turn) {
        loop {
            match self.next_chore() {
                Chore::Ask(ask, terms) => self.exchange(&ask, &terms).await,
                Chore::Sleep(time) => _ = timeout(time, self.prompt.notified()).await,
                Chore::Done => return self.answered.notify_waiters(),
            }
        }
    }

    fn next_chore(&self) -> Chore {
        let (account, now) = (&mut *self.account.lock(), self.link.backend_time());
        let stance = self.stance(account, now);
        let may_lease = stance != Stance::Reporting && self.link.is_ours();
        if stance != Stance::Alone {
            if let Some(withdrawal) = account.withdrawal.take() {
                return Chore::Ask(withdrawal.0, withdrawal.1);
            }
            if let Some(ask) = account.ledger.ask(now, may_lease) {
                return Chore::Ask(ask, account.terms.clone());
            }
            if let Some(at) = account.ledger.next_review(now, may_lease) {
                return Chore::Sleep(Duration::from_nanos(at - now));
            }
        }
        account.has_task = false;
        Chore::Done
    }

    async fn exchange(&self, ask: &Ask, terms: &Terms) {
        let name = self.name.as_deref().unwrap_or_default();
        let reply = self.link.settle(terms, name, ask).await;
        {
            let (account, now) = (&mut *self.account.lock(), self.link.backend_time());
            match reply {
                _ if account.terms.pool != terms.pool => {}
                Some(Reply::Granted(grant)) => account.ledger.receive(ask, &grant, now),
                Some(Reply::Declined(_)) => account.declined_until = now + DECLINED_FOR,
                None => account.ledger.lose(ask),
            }
        }
        self.answered.notify_waiters();
        // What passes unasked meanwhile is told in one go.
        if ask.need == 0 && ask.lease == [0; 2] && self.link.stance() == Stance::Reporting {
            _ = timeout(Duration::from_nanos(TICK), self.prompt.notified()).await;
        }
    }
}

impl Account {
    #[cold]
    fn adopt(&mut self, terms: &Arc<Terms>, own: Option<u32>) {
        if terms.pool != self.terms.pool {
            let (ask, by_bucket) = self.ledger.withdraw(terms.members < terms.instances);
            if let Some(earlier) = self.left_behind.take().filter(|left| left.pool == terms.pool) {
                earlier.by_bucket.iter().for_each(|&(at, tokens)| self.ledger.charge(at, tokens));
            }
            self.left_behind = (!by_bucket.is_empty())
                .then(|| Box::new(LeftBehind { pool: self.terms.pool.clone(), by_bucket }));
            self.withdrawal = Some(Box::new((ask, self.terms.clone())));
        }
        self.ledger.allow(terms.allowance(own));
        self.terms = terms.clone();
    }
}

enum Chore {
    Ask(Ask, Arc<Terms>),
    Sleep(Duration),
    Done,
}

/// A call that waits for tokens. It takes them only when it is polled, so one that is dropped, or
/// that an earlier rule refuses, spends none.
struct Waiter {
    counter: Arc<Counter>,
    /// The tokens that it is still waiting for.
    count: u64,
    deadline: Instant,
}

impl Waiter {
    async fn verdict(mut self) -> Verdict {
        let (counter, mut timer, mut is_late) = (self.counter.clone(), None, false);
        loop {
            let answered = pin!(counter.answered.notified());
            match self.look(is_late) {
                Ruling::Wait => {}
                ruling => return counter.verdict(ruling),
            }
            let left = self.deadline.saturating_duration_since(Instant::now());
            let timer = timer.get_or_insert_with(|| Delay::new(left));
            is_late = left.is_zero() || matches!(select(timer, answered).await, Either::Left(_));
        }
    }

    fn look(&mut self, is_late: bool) -> Ruling {
        let counter = &self.counter;
        let (mut account, now) = (counter.account.lock(), counter.link.backend_time());
        let mut stance = counter.stance(&account, now);
        if stance == Stance::Alone && counter.lets_all_pass(&account) {
            return account.ledger.spend(self.count);
        }
        let mut ruling = account.ledger.resume(self.count, now, stance);
        if ruling == Ruling::Wait && is_late {
            counter.link.note_lateness();
            stance = Stance::Slow;
            ruling = account.ledger.resume(self.count, now, stance);
        }
        if ruling != Ruling::Wait {
            self.count = 0;
        }
        counter.attend(account, stance, ruling);
        ruling
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if self.count > 0 {
            self.counter.account.lock().ledger.end_wait(self.count);
        }
    }
}
