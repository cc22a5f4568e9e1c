use serde::{Deserialize, Serialize};

use crate::{Json, Problem, check_label, limits, thing::check_free_json};

/// It has one of `property`, `event`, `offline`, `silentSeconds` and `watch`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Condition {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub property: Option<String>,
    /// Compares this over the last `windowSeconds`, in place of the property's latest value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measure: Option<Measure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window_seconds: Option<u32>,
    /// The type of an event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub offline: bool,
    /// Nothing has come from the device for this long, whether it is connected or not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silent_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<Figure>,

    /// With `below` as well, the condition is to be outside that range.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub above: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub below: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<serde_json::Value>))]
    pub equals: Option<Json>,
    /// Once the rule has fired, `above` goes on holding until the value is below this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clear_below: Option<f64>,
    /// The same for `below`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clear_above: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Measure {
    Mean,
    Min,
    Max,
    Sum,
    Count,
    /// The change per minute. It is negative while the value falls.
    Rate,
}

/// What Muster knows of a gateway, or of itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Figure {
    /// Records in a gateway's queue.
    Backlog,
    /// How full that queue is, in percent.
    Fill,
    /// Records declared lost in the last hour.
    DeclaredLoss,
    /// Records unexplained in the streams that a gateway has told of in the last day.
    UnexplainedLoss,
    /// Journal entries that the slowest projection lacks.
    Lag,
    /// How much of the journal's quota is used, in percent.
    JournalFill,
    /// How many of the broker, database, shadows and history have a fault.
    ServicesDown,
}

/// What a condition is about.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Subject<'a> {
    Latest(&'a str),
    Window(&'a str, Measure, u32),
    Event(&'a str),
    Offline,
    Silent(u32),
    Figure(Figure),
}

impl Measure {
    pub const ALL: [Self; 6] =
        [Self::Mean, Self::Min, Self::Max, Self::Sum, Self::Count, Self::Rate];
}

impl Figure {
    pub const ALL: [Self; 7] = [
        Self::Backlog,
        Self::Fill,
        Self::DeclaredLoss,
        Self::UnexplainedLoss,
        Self::Lag,
        Self::JournalFill,
        Self::ServicesDown,
    ];

    pub fn is_of_server(self) -> bool {
        matches!(self, Self::Lag | Self::JournalFill | Self::ServicesDown)
    }
}

impl Condition {
    /// Of one that is valid.
    pub fn subject(&self) -> Subject<'_> {
        match self {
            Self { property: Some(name), measure: Some(measure), window_seconds, .. } => {
                Subject::Window(name, *measure, window_seconds.unwrap_or(1))
            }
            Self { property: Some(name), .. } => Subject::Latest(name),
            Self { event: Some(kind), .. } => Subject::Event(kind),
            Self { silent_seconds: Some(seconds), .. } => Subject::Silent(*seconds),
            Self { watch: Some(figure), .. } => Subject::Figure(*figure),
            _ => Subject::Offline,
        }
    }

    pub fn is_crossed_by(&self, number: f64) -> bool {
        self.above.is_some_and(|limit| number > limit)
            || self.below.is_some_and(|limit| number < limit)
    }

    /// Whether a number has not yet passed the clearing threshold, coming from `crossing`.
    pub fn is_kept_by(&self, number: f64, crossing: f64) -> bool {
        match self.above.is_some_and(|limit| crossing > limit) {
            true => self.clear_below.is_some_and(|limit| number >= limit),
            false => self.clear_above.is_some_and(|limit| number <= limit),
        }
    }

    pub(super) fn validate(&self) -> Result<(), Problem> {
        for text in self.property.iter().chain(&self.event) {
            check_label("a condition's property or event", text)?;
        }
        let equals = self.equals.iter().try_for_each(check_free_json);
        equals.map_err(|cause| Problem::invalid(format!("the value to equal {cause}")))?;
        self.contradiction().map_or(Ok(()), |cause| Err(Problem::invalid(cause)))
    }

    fn contradiction(&self) -> Option<&'static str> {
        let Self { above, below, clear_below, clear_above, window_seconds, .. } = *self;
        let subjects = [
            self.property.is_some(),
            self.event.is_some(),
            self.offline,
            self.silent_seconds.is_some(),
            self.watch.is_some(),
        ];
        let has_limit = above.or(below).is_some();
        let is_compared = self.property.is_some() || self.watch.is_some();
        let mut lengths = window_seconds.iter().chain(&self.silent_seconds);
        Some(if subjects.iter().filter(|is_given| **is_given).count() != 1 {
            "a condition has exactly one of property, event, offline, silentSeconds and watch"
        } else if [above, below, clear_below, clear_above].iter().flatten().any(|n| !n.is_finite())
        {
            "a threshold must be a finite number"
        } else if lengths.any(|seconds| !(1..=limits::RULE_SECONDS).contains(seconds)) {
            "a window or a silence lasts from a second to 31 days"
        } else if self.measure.is_some() != window_seconds.is_some()
            || self.measure.is_some() && self.property.is_none()
        {
            "a measure needs a property and windowSeconds, and windowSeconds needs a measure"
        } else if !is_compared && (has_limit || self.equals.is_some()) {
            "only a property or a watched figure can be above, below or equal to something"
        } else if is_compared && has_limit == self.equals.is_some() {
            "say what to compare with: above, below, both of them, or equals"
        } else if self.equals.is_some() && !matches!(self.subject(), Subject::Latest(_)) {
            "only a property's latest value can equal something: use above or below"
        } else if above.zip(below).is_some_and(|(above, below)| below > above) {
            "a range's lower end is above its upper end, so every value would be outside it"
        } else if clear_below.is_some_and(|clear| above.is_none_or(|above| clear > above)) {
            "the threshold to clear below needs one to fire above, and cannot be higher than it"
        } else if clear_above.is_some_and(|clear| below.is_none_or(|below| clear < below)) {
            "the threshold to clear above needs one to fire below, and cannot be lower than it"
        } else if clear_below.zip(below).is_some_and(|(clear, below)| clear <= below)
            || clear_above.zip(above).is_some_and(|(clear, above)| clear >= above)
        {
            "a clearing threshold must lie inside the range"
        } else {
            return None;
        })
    }
}
