//! The story of a few changes to the rules of a fleet under steady traffic.

use std::{fs, time::Duration};

use anyhow::{Result, bail};
use rulecast::{
    Call, Rulecast,
    control::{ControlError, Guard, Share},
    rule::{Kind, Rules},
    status::Channel,
};
use serde::Serialize;
use serde_json::json;
use tokio::time::{interval, sleep};

use super::fleet::Fleet;
use crate::{
    change,
    output::{Output, counted},
    rollout,
};

const RESOURCE: &str = "createOrder";
const CALLS_A_SECOND: u32 = 100;
/// The calls a second of one instance that the database can take.
const DATABASE_TAKES: u64 = 94;
const INSTANCES: usize = 4;
/// The story takes about this many beats: a scene takes two, and a rollout's step one.
const BEATS: u32 = 17;
/// The database needs this long to feel a canary's load.
const SHORTEST_BAKE: Duration = Duration::from_millis(2500);
const FLEET_WIDE: &str =
    r#", "clusterMode": true, "clusterConfig": {"flowId": 1, "thresholdType": 1}}"#;
/// After this long, the last whole second is one under the new rule.
const SETTLING_TIME: Duration = Duration::from_millis(3500);

pub async fn tell(length: Duration, out: Output) -> Result<()> {
    let mut fleet = Fleet::new()?;
    fs::write(fleet.flow_file(), threshold(50))?;
    fleet.start(INSTANCES, None, drive).await?;
    Story { fleet: &fleet, beat: length / BEATS, out }.tell().await
}

async fn drive(instance: Rulecast) {
    let mut ticks = interval(Duration::from_secs(1) / CALLS_A_SECOND);
    loop {
        ticks.tick().await;
        let is_overloaded = Traffic::of(&instance).is_some_and(|last| last.passed > DATABASE_TAKES);
        if let Ok(mut entry) = instance.entry(Call::new(RESOURCE).inbound())
            && is_overloaded
        {
            entry.set_error();
        }
    }
}

/// One instance's last whole second.
#[derive(Serialize)]
struct Traffic {
    id: String,
    channel: Channel,
    passed: u64,
    blocked: u64,
}

impl Traffic {
    fn of(instance: &Rulecast) -> Option<Self> {
        let stats = instance.stats(RESOURCE)?.all;
        let counts = stats.seconds.last().map_or(stats.last_second, |(_, counts)| *counts);
        let channel = instance
            .status()
            .of(&instance.layout().document(Kind::Flow))?
            .choice
            .running
            .as_ref()?
            .channel;
        let id = instance.identity()?.id.clone();
        Some(Self { id, channel, passed: counts.passed, blocked: counts.blocked })
    }
}

fn threshold(count: u32) -> String {
    format!("[{{\"resource\": \"{RESOURCE}\", \"count\": {count}}}]\n")
}

struct Story<'a> {
    fleet: &'a Fleet,
    beat: Duration,
    out: Output,
}

impl Story<'_> {
    async fn tell(&self) -> Result<()> {
        let (fleet, file) = (self.fleet, self.fleet.flow_file());
        self.scene(&format!(
            "{} take {CALLS_A_SECOND} calls of {RESOURCE} a second each. {} allows 50.",
            counted(fleet.instances.len(), "instance"),
            file.display(),
        ))?;
        self.watch(2).await?;

        self.scene("Someone edits the file to allow 80. Nothing restarts.")?;
        fs::write(&file, threshold(80))?;
        self.watch(2).await?;

        self.scene("Someone saves a broken file. Every instance keeps its last good rules.")?;
        fs::write(&file, threshold(80).replace("80", "eighty"))?;
        self.watch(2).await?;
        for problem in fleet.control.status().await?.problems {
            self.out.result(&json!({ "event": "problem", "problem": problem }), || {
                format!("  status: {}", problem.message)
            })?;
        }
        fs::write(&file, threshold(80))?;

        self.scene(
            "The file is mended. A threshold of 8, a slip for 88, is first tried as a shadow.",
        )?;
        self.fail_to_roll_out(8).await?;

        self.scene(
            "A threshold of 880 blocks nothing, but the database cannot take all those calls.",
        )?;
        self.fail_to_roll_out(880).await?;
        self.watch(2).await?;

        self.scene("A threshold of 88 takes the same steps, and is promoted.")?;
        self.roll_out(88).await?;
        self.out.result(&json!({ "event": "promoted" }), || "  promoted".into())?;
        self.watch(1).await?;

        self.scene("With clusterMode, 200 is the total for all four. Each takes its share.")?;
        fs::write(&file, threshold(200).replace('}', FLEET_WIDE))?;
        sleep(SETTLING_TIME).await;
        self.watch(1).await?;
        self.scene("That is all. `rulecast --help` has the commands that did this.")
    }

    fn scene(&self, text: &str) -> Result<()> {
        self.out.result(&json!({ "event": "scene", "text": text }), || format!("\n{text}"))
    }

    /// Prints each instance's traffic about once a second.
    async fn watch(&self, beats: u32) -> Result<()> {
        let (time, lines) = (self.beat * beats, (self.beat * beats).as_secs().max(1) as u32);
        for _ in 0..lines {
            sleep(time / lines).await;
            let traffic: Vec<_> = self.fleet.instances.iter().filter_map(Traffic::of).collect();
            self.out.result(&json!({ "event": "traffic", "instances": traffic }), || {
                let instance = |one: &Traffic| {
                    let mark = if one.channel == Channel::Candidate { "*" } else { "" };
                    format!("{}{mark} {:>3}/{:<3}", one.id, one.passed, one.blocked)
                };
                let passed: u64 = traffic.iter().map(|one| one.passed).sum();
                format!(
                    "  passed/blocked  {}  together {passed}",
                    traffic.iter().map(instance).collect::<Vec<_>>().join("  ")
                )
            })?;
        }
        Ok(())
    }

    async fn fail_to_roll_out(&self, count: u32) -> Result<()> {
        match self.roll_out(count).await {
            Err(ControlError::Aborted(failure)) => {
                let event = json!({ "event": "aborted", "why": failure });
                self.out.result(&event, || format!("  aborted and rolled back: {failure}"))
            }
            Err(error) => Err(error.into()),
            Ok(()) => bail!("the guard let a threshold of {count} through"),
        }
    }

    async fn roll_out(&self, count: u32) -> Result<(), ControlError> {
        let control = &self.fleet.control;
        let rules: Rules =
            Rules::read(Kind::Flow, threshold(count).as_bytes()).expect("a valid rule").value;
        let steps = vec![Share::Count(1), Share::Percent(100.0)];
        let guard = Guard { steps, bake: self.beat.max(SHORTEST_BAKE), ..Guard::default() };
        let plan = control.plan_run(&rules, &guard).await?;
        self.out.narrate(change::describe(&plan, self.out));
        let narrator = rollout::narrator(self.out);
        control.run(&plan, &guard, "demo", std::future::pending(), narrator).await.map(drop)
    }
}
