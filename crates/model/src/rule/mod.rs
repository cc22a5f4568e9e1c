//! Rules: which devices, when, and what then. They are stored as this JSON.

mod condition;
mod hours;
mod wording;

pub use condition::{Condition, Figure, Measure, Subject};
pub use hours::{ActiveHours, Day, Schedule, TimeOfDay};
use serde::{Deserialize, Serialize};
pub use wording::span;

use crate::{DeviceAddress, Json, JsonObject, Problem, alert::Severity, filter::GroupId, limits};

pub type RuleId = i64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    /// Given by the server.
    pub id: RuleId,
    pub name: String,
    pub enabled: bool,

    /// With `group` and `device`, narrows which devices the rule is for. With none it is for all.
    pub product_key: Option<String>,
    pub group: Option<GroupId>,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub device: Option<DeviceAddress>,

    pub conditions: Vec<Condition>,
    #[serde(rename = "match")]
    pub needs: Needs,
    /// How long the conditions must hold without a break.
    pub for_seconds: u32,
    /// The rule fires at these times instead, for each device whose conditions then hold.
    pub schedule: Option<Schedule>,
    pub active_hours: Option<ActiveHours>,
    /// An IANA name, for `schedule` and `activeHours`. UTC unless given.
    pub time_zone: Option<String>,

    /// Of the alert: `warning` unless given. Null raises none.
    pub severity: Option<Severity>,
    /// The ids of the channels to tell.
    pub notify: Vec<i64>,
    pub escalation: Option<Escalation>,
    pub commands: Vec<RuleCommand>,

    /// With the five that follow, a short way to give one condition. It is answered in `conditions`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub property: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub above: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub below: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<serde_json::Value>))]
    pub equals: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clear_below: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clear_above: Option<f64>,

    /// Given by the server.
    pub status: RuleStatus,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct RuleStatus {
    pub fired_at: Option<i64>,
    /// The last thing that the rule could not do, until it is saved again.
    pub fault: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Needs {
    #[default]
    All,
    Any,
}

/// Whom to tell as well when nobody acknowledges.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Escalation {
    pub after_seconds: u32,
    pub notify: Vec<i64>,
}

/// It has either `desired` or `method`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct RuleCommand {
    /// The device for which the rule fired, unless given.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub device: Option<DeviceAddress>,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub desired: Option<JsonObject>,
    pub method: Option<String>,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<serde_json::Value>))]
    pub params: Option<Json>,
    /// Sent when the conditions end, not when the rule fires.
    pub on_clear: bool,
}

/// When a rule would have fired for one device.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Trial {
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub device: DeviceAddress,
    pub from: i64,
    /// Earlier than was asked for if the period has more records or firings than a trial takes.
    pub to: i64,
    pub records: u64,
    pub firings: Vec<Firing>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Firing {
    pub fired_at: i64,
    /// Null if it had not cleared by the end.
    pub cleared_at: Option<i64>,
    pub message: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct TrialQuery {
    /// As `{productKey}.{deviceName}`. The first that the rule is for, unless given.
    #[cfg_attr(feature = "openapi", param(value_type = Option<String>))]
    pub device: Option<DeviceAddress>,
}

impl Default for Rule {
    fn default() -> Self {
        Self {
            id: 0,
            name: String::new(),
            enabled: true,
            product_key: None,
            group: None,
            device: None,
            conditions: Vec::new(),
            needs: Needs::All,
            for_seconds: 0,
            schedule: None,
            active_hours: None,
            time_zone: None,
            severity: Some(Severity::Warning),
            notify: Vec::new(),
            escalation: None,
            commands: Vec::new(),
            property: None,
            above: None,
            below: None,
            equals: None,
            clear_below: None,
            clear_above: None,
            status: RuleStatus::default(),
        }
    }
}

impl Rule {
    /// Moves a condition that was given the short way into the list.
    pub fn spell_out(&mut self) {
        let short = Condition {
            property: self.property.take(),
            above: self.above.take(),
            below: self.below.take(),
            equals: self.equals.take(),
            clear_below: self.clear_below.take(),
            clear_above: self.clear_above.take(),
            ..Condition::default()
        };
        if short != Condition::default() {
            self.conditions.insert(0, short);
        }
    }

    /// Whether it watches the server itself, and no device.
    pub fn is_about_server(&self) -> bool {
        self.conditions.iter().any(|condition| condition.watch.is_some_and(Figure::is_of_server))
    }

    /// Whether both fire at the same moments for the same devices.
    pub fn fires_like(&self, other: &Self) -> bool {
        let Self { id, name, severity, notify, escalation, commands, status, .. } = other.clone();
        Self { id, name, severity, notify, escalation, commands, status, ..self.clone() } == *other
    }

    /// Every channel that it names.
    pub fn channels(&self) -> impl Iterator<Item = i64> {
        let escalating = self.escalation.iter().flat_map(|escalation| &escalation.notify);
        self.notify.iter().chain(escalating).copied()
    }

    /// Checks all that needs no knowledge of the fleet.
    pub fn validate(&self) -> Result<(), Problem> {
        let most = limits::PARTS_PER_RULE;
        if [self.conditions.len(), self.commands.len()].iter().any(|count| *count > most)
            || self.channels().count() > limits::CHANNELS
        {
            return Err(Problem::invalid(format!(
                "a rule has at most {most} conditions, {most} commands and {} channels",
                limits::CHANNELS
            )));
        }
        self.conditions.iter().try_for_each(Condition::validate)?;
        self.contradiction().map_or(Ok(()), |cause| Err(Problem::invalid(cause)))
    }

    fn contradiction(&self) -> Option<&'static str> {
        let is_event = |condition: &Condition| condition.event.is_some();
        let events = self.conditions.iter().filter(|condition| is_event(condition)).count();
        let is_of_server =
            |condition: &Condition| condition.watch.is_some_and(Figure::is_of_server);
        let never_clears = self.schedule.is_some()
            || events > 0 && (self.needs == Needs::All || events == self.conditions.len());
        let has_scope = self.product_key.is_some() || self.group.is_some() || self.device.is_some();
        let escalates_after = self.escalation.as_ref().map(|escalation| escalation.after_seconds);
        Some(if self.conditions.is_empty() && self.schedule.is_none() {
            "a rule needs a condition or a schedule"
        } else if self.severity.is_none() && self.notify.is_empty() && self.commands.is_empty() {
            "a rule needs something to do: an alert, a channel to notify, or a command"
        } else if self.for_seconds.max(escalates_after.unwrap_or(0)) > limits::RULE_SECONDS {
            "a rule waits for at most 31 days"
        } else if never_clears && self.for_seconds > 0 {
            "an event or a schedule is a moment, so it cannot be held for a time"
        } else if never_clears && self.commands.iter().any(|command| command.on_clear) {
            "an event or a schedule never clears, so no command can wait for that"
        } else if self.schedule.is_some() && (events > 0 || self.active_hours.is_some()) {
            "a schedule goes with neither an event nor active hours"
        } else if self.escalation.is_some() && self.severity.is_none() {
            "only an alert can be acknowledged, so escalation needs a severity"
        } else if self.escalation.as_ref().is_some_and(|escalation| escalation.notify.is_empty()) {
            "escalation needs a channel to notify"
        } else if self.commands.iter().any(|command| {
            command.desired.is_some() == command.method.is_some()
                || command.desired.is_some() && command.params.is_some()
        }) {
            "a command has either desired, or a method with its params"
        } else if !self.is_about_server() {
            return None;
        } else if has_scope || self.schedule.is_some() || !self.conditions.iter().all(is_of_server)
        {
            "a rule about the server names no devices, and has no schedule and no condition about a device"
        } else if self.commands.iter().any(|command| command.device.is_none()) {
            "a command of a rule about the server needs a device"
        } else {
            return None;
        })
    }
}
