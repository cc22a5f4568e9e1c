//! A third process, run by itself. Try: cargo run --package muster-simulator --example kettle

use std::sync::Arc;

use muster_model::simulation::{SimulationRequest, SinkKind};
use muster_simulator::{
    Action, Dice, Helpers, Plan, Process, Progress, Registry, Result, Setup, Surroundings, Turn,
    Twin, Workers,
    sinks::{FileSink, Quota},
};
use serde::{Deserialize, Serialize};

struct Kettle;

struct Habits {
    cups_a_day: f64,
}

#[derive(Serialize, Deserialize)]
struct Water {
    degrees: f64,
}

impl Process for Kettle {
    const NAME: &'static str = "kettle";
    const DESCRIPTION: &'static str = "Water that cools until somebody wants tea";
    type Profile = Habits;
    type State = Water;

    fn new(_: &Setup) -> Result<Self> {
        Ok(Self)
    }

    fn profile(&self, twin: &Twin, dice: Dice) -> Result<Habits> {
        let given = twin.number("cups_a_day", 0.0, 24.0)?;
        Ok(Habits { cups_a_day: given.unwrap_or(dice.between("cups", 1.0, 6.0)) })
    }

    fn default_state(&self, _: &Habits) -> Water {
        Water { degrees: 20.0 }
    }

    fn step(&self, habits: &Habits, water: &mut Water, turn: &mut Turn) -> Action {
        water.degrees = 20.0 + (water.degrees - 20.0) * (-turn.hours()).exp();
        turn.metric("degrees", water.degrees.round());
        if !turn.dice.chance("thirst", habits.cups_a_day * turn.hours() / 24.0) {
            return Action::IDLE;
        }
        water.degrees = 100.0;
        Action { name: "BOIL", after_ms: 3 * 60 * 1_000 }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let request = SimulationRequest {
        process_id: "tea".into(),
        hours: 24.0,
        start: Some("2030-01-01".into()),
        ..SimulationRequest::default()
    };
    let plan = Plan::new(&request, SinkKind::File, 0)?;
    let setup = Setup { plan, settings: request.settings, products: Vec::new() };
    let registry = Registry::built_in().with::<Kettle>();
    let prepared = registry.prepare("kettle", setup, Helpers::default()).await?;

    let (folder, progress) = (std::env::temp_dir().join("kettles"), Arc::<Progress>::default());
    let sink = FileSink::create(&folder, Quota::new(1 << 30).into(), progress.clone())?;
    let surroundings =
        Surroundings { workers: Workers::new(0)?, redis: None, progress: progress.clone() };
    prepared.run(Box::new(sink), surroundings).await?;
    let figures = progress.figures();
    println!(
        "{} events and {} intents are in {}",
        figures.events,
        figures.intents.made,
        folder.display()
    );
    Ok(())
}
