//! A rule in words.

use super::{Condition, Day, Figure, Measure, Needs, Rule, RuleCommand, Subject};
use crate::Json;

/// In the largest unit that divides it.
pub fn span(seconds: u32) -> String {
    let units = [(86_400, "day"), (3_600, "hour"), (60, "minute")];
    let fits = |(length, _): &(u32, &str)| seconds > 0 && seconds.is_multiple_of(*length);
    let (length, unit) = units.into_iter().find(fits).unwrap_or((1, "second"));
    format!("{} {unit}{}", seconds / length, if seconds == length { "" } else { "s" })
}

fn plain(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

fn on(days: &[Day]) -> String {
    let chosen = Vec::from_iter(Day::ALL.into_iter().filter(|day| days.contains(day)));
    match chosen.len() {
        0 | 7 => "every day".into(),
        _ if chosen == Day::ALL[..5] => "on weekdays".into(),
        _ if chosen == Day::ALL[5..] => "at weekends".into(),
        _ => {
            format!("on {}", Vec::from_iter(chosen.iter().map(|day| format!("{day:?}"))).join(", "))
        }
    }
}

impl Measure {
    pub fn words(self) -> &'static str {
        match self {
            Self::Mean => "mean",
            Self::Min => "minimum",
            Self::Max => "maximum",
            Self::Sum => "sum",
            Self::Count => "number of readings",
            Self::Rate => "change per minute",
        }
    }
}

impl Figure {
    pub fn words(self) -> &'static str {
        match self {
            Self::Backlog => "the gateway's backlog in records",
            Self::Fill => "the gateway's fill in percent",
            Self::DeclaredLoss => "the number of records declared lost in the last hour",
            Self::UnexplainedLoss => "the number of unexplained records",
            Self::Lag => "the longest lag of a projection in entries",
            Self::JournalFill => "the journal's fill in percent",
            Self::ServicesDown => "the number of services down",
        }
    }
}

impl Condition {
    /// What is compared, or else the whole condition.
    pub fn subject_words(&self) -> String {
        match self.subject() {
            Subject::Latest(name) => name.into(),
            Subject::Window(name, measure, seconds) => {
                format!("the {} of {name} over {}", measure.words(), span(seconds))
            }
            Subject::Event(kind) => format!("the event {kind} is reported"),
            Subject::Offline => "the device is offline".into(),
            Subject::Silent(seconds) => format!("nothing has been heard for {}", span(seconds)),
            Subject::Figure(figure) => figure.words().into(),
        }
    }

    /// Such as "above 30".
    pub fn test_words(&self) -> Option<String> {
        Some(match (self.below, self.above) {
            (Some(below), Some(above)) => format!("outside {below} to {above}"),
            (Some(below), None) => format!("below {below}"),
            (None, Some(above)) => format!("above {above}"),
            (None, None) => plain(self.equals.as_ref()?),
        })
    }

    pub fn words(&self) -> String {
        let test = self.test_words().map(|test| format!(" is {test}")).unwrap_or_default();
        self.subject_words() + &test
    }

    /// If it has a threshold of its own for that.
    fn clearing_words(&self) -> Option<String> {
        let sides = [("above", self.clear_above), ("below", self.clear_below)];
        let limits = Vec::from_iter(
            sides.into_iter().filter_map(|(side, limit)| Some(format!("{side} {}", limit?))),
        );
        (!limits.is_empty()).then(|| {
            format!(" It clears when {} is {}.", self.subject_words(), limits.join(" and "))
        })
    }
}

impl RuleCommand {
    pub fn words(&self) -> String {
        let wishes = self.desired.iter().flatten();
        let wishes = wishes.map(|(name, value)| format!("\"{name}\" to {}", plain(value)));
        let what = match &self.method {
            Some(method) => format!("call {method}"),
            None => format!("set {}", Vec::from_iter(wishes).join(" and ")),
        };
        self.device.iter().fold(what, |what, device| format!("{what} on {}", device.name()))
    }
}

impl Rule {
    /// `channel_name` gives the name for an id.
    pub fn sentence(&self, channel_name: impl Fn(i64) -> String) -> String {
        let joint = if self.needs == Needs::All { " and " } else { " or " };
        let conditions = Vec::from_iter(self.conditions.iter().map(Condition::words)).join(joint);
        let zone = self.time_zone.as_deref().unwrap_or("UTC");
        let mut when = match &self.schedule {
            None => format!("If {conditions}"),
            Some(schedule) => {
                let at = format!("At {} {} ({zone})", schedule.at, on(&schedule.days));
                if conditions.is_empty() { at } else { format!("{at}, if {conditions}") }
            }
        };
        if self.for_seconds > 0 {
            when += &format!(" for {}", span(self.for_seconds));
        }
        if let Some(hours) = &self.active_hours {
            when += &format!(", from {} to {} {} ({zone})", hours.from, hours.to, on(&hours.days));
        }
        let notify = |channels: &[i64]| {
            format!(
                "notify {}",
                Vec::from_iter(channels.iter().copied().map(&channel_name)).join(", ")
            )
        };
        let commands = |on_clear: bool| {
            let chosen = self.commands.iter().filter(|command| command.on_clear == on_clear);
            Vec::from_iter(chosen.map(RuleCommand::words))
        };
        let mut then = Vec::from_iter(self.severity.map(|severity| severity.raising().to_owned()));
        then.extend((!self.notify.is_empty()).then(|| notify(&self.notify)));
        then.extend(commands(false));
        let then = if then.is_empty() { "wait".into() } else { then.join(" and ") };
        let mut text = format!("{when}, {then}.");
        text.extend(self.conditions.iter().filter_map(Condition::clearing_words));
        if let Some(escalation) = &self.escalation {
            let (after, then) = (span(escalation.after_seconds), notify(&escalation.notify));
            text += &format!(" If nobody acknowledges within {after}, {then}.");
        }
        if let clearing @ [_, ..] = &commands(true)[..] {
            text += &format!(" When it clears, {}.", clearing.join(" and "));
        }
        text
    }
}
