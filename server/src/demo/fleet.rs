//! The demo's devices, as twins of the `fleet` process.

use std::sync::Arc;

use anyhow::Result;
use muster_model::{
    fleet::NewDevice,
    simulation::{SimulationRequest, SinkKind, TwinLogin},
    thing::ThingModel,
    time::{self, HOUR_MS, SECOND_MS},
};
use muster_platform::Clock;
use muster_simulator::{
    Helpers, Plan, Process, Progress, Registry, Setup, Surroundings, Twin, Workers,
    processes::Fleet,
    sinks::{Endpoint, MqttSink, Sink},
};

/// No run can have this name, and so take the demo's devices for its own.
pub const MARK: &str = "the demo";
const PAST_SECONDS: u32 = 120;

pub struct Member {
    pub product_key: &'static str,
    pub name: &'static str,
    pub label: &'static str,
    pub tag: &'static str,
    /// What sets it apart from the others of its product.
    parameter: (&'static str, f64),
}

const fn member(
    product_key: &'static str,
    name: &'static str,
    label: &'static str,
    tag: &'static str,
    parameter: (&'static str, f64),
) -> Member {
    Member { product_key, name, label, tag, parameter }
}

pub const LIVING: [Member; 7] = [
    member("thermostat", "climate-01", "Greenhouse north", "greenhouse", ("target", 23.0)),
    member("thermostat", "climate-02", "Greenhouse south", "greenhouse", ("target", 22.0)),
    member("thermostat", "climate-03", "Seedling room", "nursery", ("target", 20.0)),
    member("plug", "plug-01", "Grow lights", "nursery", ("power", 420.0)),
    member("plug", "plug-02", "Circulation fan", "greenhouse", ("power", 85.0)),
    member("plug", "plug-03", "Yard lamp", "yard", ("power", 36.0)),
    member("tank", "tank-01", "Rainwater tank", "yard", ("level", 64.0)),
];
/// It fell silent two hours before the demo began.
pub const DEAD: Member =
    member("thermostat", "climate-04", "Potting shed", "yard", ("target", 17.0));
/// It reports through the gateway.
pub const CHILD: Member = member("tank", "tank-02", "Orchard tank", "orchard", ("level", 70.0));

impl Member {
    pub fn device(&self) -> NewDevice {
        NewDevice {
            name: self.name.into(),
            label: Some(self.label.into()),
            tags: Some(vec![self.tag.into()]),
            ..NewDevice::default()
        }
    }

    pub fn twin(&self) -> Twin {
        let (name, value) = self.parameter;
        let parameters = [("product".into(), self.product_key.into()), (name.into(), value.into())];
        Twin {
            user_id: self.name.into(),
            parameters: parameters.into_iter().collect(),
            ..Twin::default()
        }
    }
}

pub fn products() -> serde_json::Result<Vec<ThingModel>> {
    serde_json::from_str(include_str!("products.json"))
}

/// The past goes flat out, and what is to come with the clock.
pub fn setup(from_ms: i64, until_ms: i64, tick_seconds: u32, clock: &Clock) -> Result<Setup> {
    let request = SimulationRequest {
        process_id: "demo".into(),
        hours: (until_ms - from_ms) as f64 / HOUR_MS as f64,
        start: Some(time::rfc3339(from_ms)),
        tick_seconds: Some(tick_seconds),
        speed: Some((until_ms > clock.now_ms()).into()),
        ..SimulationRequest::default()
    };
    let plan = Plan::new(&request, SinkKind::Mqtt, clock.now_ms())?;
    Ok(Setup {
        plan,
        settings: serde_json::from_str(include_str!("shapes.json"))?,
        products: products()?,
    })
}

/// Some of the members, with their logins.
pub struct Team {
    pub twins: Vec<Twin>,
    pub logins: Vec<TwinLogin>,
    pub broker: Endpoint,
    pub workers: Workers,
}

impl Team {
    /// Reports what lies between its last report and `until_ms`.
    pub async fn catch_up(&self, last_ms: i64, until_ms: i64, clock: &Clock) -> Result<()> {
        let from_ms = last_ms + i64::from(PAST_SECONDS) * SECOND_MS;
        if from_ms < until_ms {
            self.run(setup(from_ms, until_ms, PAST_SECONDS, clock)?).await
        } else {
            Ok(())
        }
    }

    pub async fn run(&self, setup: Setup) -> Result<()> {
        let helpers = Helpers { loader: Some(Arc::new(self.twins.clone())), ..Helpers::default() };
        let (prepared, progress) = (
            Registry::built_in().prepare(Fleet::NAME, setup, helpers).await?,
            Arc::<Progress>::default(),
        );
        let plan = prepared.plan.clone();
        let mut sink =
            MqttSink::new(self.broker.clone(), self.logins.clone(), plan, progress.clone());
        // What a twin is told is forgotten with its run, so commands are left for the run that is live.
        if prepared.plan.pace.is_none() {
            drop(sink.letters());
        }
        let surroundings = Surroundings { workers: self.workers.clone(), redis: None, progress };
        Ok(prepared.run(Box::new(sink), surroundings).await?)
    }
}
