//! The steps of an endpoint. A *text* may hold references such as `{$params.line}`. A *program* is jq.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Field, Format, Method, is_default};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// Later steps have its result as `$name`.
    pub name: String,
    #[serde(flatten)]
    pub action: Action,
    /// A program. The step runs for each `$item` of its list, and gives a list.
    #[serde(default, skip_serializing_if = "is_default")]
    pub each: String,
    /// With `each`: the result is the items, each with what was found for it in this field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub into: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub concurrency: Option<u32>,
    /// What is not found is null, in place of a 404.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Action {
    Devices(ReadDevices),
    Shadow(ReadShadow),
    History(ReadHistory),
    Alerts(ReadAlerts),
    Reconciliation(ReadReconciliation),
    Call(Call),
    Reshape(Reshape),
    Filter(Filter),
    Join(Join),
    Group(Group),
    Sort(Sort),
    Branch(Branch),
    Stop(Stop),
    Validate(Validate),
    SaveDevices(SaveDevices),
    Report(Report),
    Desire(Desire),
}

/// Each field is optional in JSON, so that a draft can be unfinished.
macro_rules! settings {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            $($(#[$attribute])* #[serde(skip_serializing_if = "is_default")] pub $field: $type),*
        }
    )*};
}

settings! {
    ReadDevices { product: String, group: String, tag: String, status: String, search: String }
    ReadShadow { device: String, metadata: bool }
    ReadHistory { device: String, property: String, from: String, to: String, every: String, agg: String }
    ReadAlerts { state: String, severity: String, product: String, device: String }
    ReadReconciliation { gateway: String, from: String, to: String }
    Call {
        upstream: String,
        method: Method,
        path: String,
        headers: IndexMap<String, String>,
        body: String,
        format: Format,
        /// It only looks something up, whatever its method.
        safe: bool,
        /// Texts in its answer that are numbers become numbers.
        numbers: bool,
    }
    Reshape { program: String }
    Filter { from: String, keep: String }
    Join { from: String, on: String, with: String, equals: String, field: String, all: bool, required: bool }
    Group { from: String, by: String }
    Sort { from: String, by: String, descending: bool }
    Branch {
        #[serde(rename = "if")]
        condition: String,
        then: Vec<Step>,
        #[serde(rename = "else")]
        otherwise: Vec<Step>,
    }
    Stop { status: u16, message: String }
    Validate { from: String, list: bool, fields: Vec<Field>, ignore_others: bool }
    SaveDevices { from: String, product: String, mode: SaveMode }
    Report { from: String, device: String }
    Desire { device: String, values: String, ttl_seconds: Option<u64> }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SaveMode {
    #[default]
    Create,
    Update,
    CreateOrUpdate,
}

impl Action {
    pub fn writes_to_muster(&self) -> bool {
        matches!(self, Self::SaveDevices(_) | Self::Report(_) | Self::Desire(_))
    }

    pub fn changes_anything(&self) -> bool {
        self.writes_to_muster() || matches!(self, Self::Call(call) if !call.only_looks())
    }

    /// Whether it can run for each item of a list.
    pub fn can_repeat(&self) -> bool {
        matches!(
            self,
            Self::Devices(_)
                | Self::Shadow(_)
                | Self::History(_)
                | Self::Alerts(_)
                | Self::Reconciliation(_)
                | Self::Call(_)
                | Self::Desire(_)
        )
    }
}

impl Call {
    pub(crate) fn only_looks(&self) -> bool {
        self.safe || self.method == Method::Get
    }
}

/// In the order in which they are written, with those inside branches.
pub fn all_steps(steps: &[Step]) -> impl Iterator<Item = &Step> {
    let mut waiting = Vec::from_iter(steps.iter().rev());
    std::iter::from_fn(move || {
        let step = waiting.pop()?;
        if let Action::Branch(branch) = &step.action {
            waiting.extend(branch.then.iter().chain(&branch.otherwise).rev());
        }
        Some(step)
    })
}

/// The names of the steps whose results `step` can use: not the branches that it is in, nor their other lanes.
pub fn earlier_steps<'a>(steps: &'a [Step], step: &Step) -> Vec<&'a str> {
    let is_in = |lane: &[Step]| all_steps(lane).any(|other| std::ptr::eq(other, step));
    let mut names = Vec::new();
    for one in steps.chunks(1) {
        match &one[0].action {
            _ if !is_in(one) => names.extend(all_steps(one).map(|earlier| &*earlier.name)),
            Action::Branch(branch) => {
                let lane = [&branch.then, &branch.otherwise].into_iter().find(|lane| is_in(lane));
                names.extend(lane.into_iter().flat_map(|lane| earlier_steps(lane, step)));
                break;
            }
            _ => break,
        }
    }
    names
}
