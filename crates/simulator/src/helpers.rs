//! The parts of a run that may reach outside.

use std::sync::Arc;

use async_trait::async_trait;
use muster_model::{Json, JsonObject, Problem, excerpt};
use serde::Serialize;

use crate::Result;

const SEEDED_TWINS: usize = 100;

#[derive(Clone, Default)]
pub struct Helpers {
    /// [`Seeded`] if there is none.
    pub loader: Option<Arc<dyn ProfileLoader>>,
    pub warmer: Option<Arc<dyn Warmer>>,
    pub executor: Option<Arc<dyn Executor>>,
}

#[derive(Debug, Clone, Default)]
pub struct Twin {
    /// Its place in the run, which the engine fills in.
    pub index: usize,
    pub user_id: String,
    pub parameters: JsonObject,
}

/// As it is on `agent-intents`.
#[derive(Debug, Serialize)]
pub struct Intent<'a> {
    pub user_id: &'a str,
    pub process_id: &'a str,
    pub action_type: &'a str,
    pub virtual_time: &'a str,
}

#[async_trait]
pub trait ProfileLoader: Send + Sync {
    /// The first `wanted`, or else all that it has, always in the same order.
    async fn load(&self, wanted: Option<usize>) -> Result<Vec<Twin>>;
}

#[async_trait]
pub trait Warmer: Send + Sync {
    /// The parts of the twin's state that are known.
    async fn fetch(&self, process_id: &str, user_id: &str) -> Result<JsonObject>;
}

#[async_trait]
pub trait Executor: Send + Sync {
    /// It is called once for an intent, also if it fails.
    async fn execute(&self, intent: &Intent<'_>) -> Result<()>;
}

/// Twins whose parameters all come from the seed.
pub struct Seeded;

#[async_trait]
impl ProfileLoader for Seeded {
    async fn load(&self, wanted: Option<usize>) -> Result<Vec<Twin>> {
        let twin = |number| Twin { user_id: format!("twin-{number:05}"), ..Twin::default() };
        Ok((1..=wanted.unwrap_or(SEEDED_TWINS)).map(twin).collect())
    }
}

/// Twins that the caller has made.
#[async_trait]
impl ProfileLoader for Vec<Twin> {
    async fn load(&self, wanted: Option<usize>) -> Result<Vec<Twin>> {
        Ok(self.iter().take(wanted.unwrap_or(usize::MAX)).cloned().collect())
    }
}

impl Twin {
    /// In any letter case, as a table's columns may be. Null and empty text count as not given.
    pub fn parameter(&self, name: &str) -> Option<&Json> {
        let other_case = || self.parameters.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        let value = self.parameters.get(name).or_else(|| Some(other_case()?.1))?;
        (!value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty()))
            .then_some(value)
    }

    /// Also from text, in which a table may keep it.
    pub fn number(&self, name: &str, least: f64, most: f64) -> Result<Option<f64>> {
        let Some(value) = self.parameter(name) else { return Ok(None) };
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        number.filter(|number| (least..=most).contains(number)).map(Some).ok_or_else(|| {
            let shown = value.as_str().map_or_else(|| excerpt(&value.to_string()), excerpt);
            Problem::invalid(format!("{name} is {shown}: use a number from {least} to {most}"))
        })
    }
}

impl Helpers {
    pub(crate) fn or(self, others: Self) -> Self {
        Self {
            loader: self.loader.or(others.loader),
            warmer: self.warmer.or(others.warmer),
            executor: self.executor.or(others.executor),
        }
    }
}
