use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Action, Field, FieldType, Place, Step, all_steps};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Endpoint {
    /// Also its SOAP operation and OpenAPI `operationId`.
    pub name: String,
    pub summary: String,
    pub method: Method,
    /// Such as `/lines/{line}/state`.
    pub path: String,
    pub parameters: Vec<Field>,
    /// Each has a `name`, a `type`, and that type's settings.
    #[schema(value_type = Vec<Object>)]
    pub steps: Vec<Step>,
    pub answer: AnswerSettings,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[default]
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Format {
    #[default]
    Json,
    Xml,
    Csv,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AnswerSettings {
    /// 200 or 201.
    pub status: u16,
    /// As the caller's `Accept` asks unless given.
    pub format: Option<Format>,
    /// The outermost XML element. The endpoint's name unless given.
    pub root: String,
    /// The XML element of each item of a list.
    pub item: String,
    /// Of CSV: a comma, a semicolon, a tab or `|`.
    #[schema(value_type = String)]
    pub separator: char,
    /// What the documents say of the answer. A trial run finds it.
    pub shape: Option<Field>,
}

impl Default for AnswerSettings {
    fn default() -> Self {
        Self {
            status: 200,
            format: None,
            root: String::new(),
            item: "item".into(),
            separator: ',',
            shape: None,
        }
    }
}

impl Method {
    pub const ALL: [Self; 5] = [Self::Get, Self::Post, Self::Put, Self::Patch, Self::Delete];

    pub fn name(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Post => "POST",
            Self::Put => "PUT",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
        }
    }
}

impl Format {
    pub const ALL: [Self; 3] = [Self::Json, Self::Xml, Self::Csv];

    pub fn extension(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Xml => "xml",
            Self::Csv => "csv",
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Xml => "application/xml",
            Self::Csv => "text/csv",
        }
    }

    pub fn of_extension(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|format| format.extension().eq_ignore_ascii_case(text))
    }
}

/// The name in a segment such as `{line}`.
pub(crate) fn placeholder(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}')
}

impl Endpoint {
    pub(crate) fn segments(&self) -> impl Iterator<Item = &str> {
        self.path.split('/').filter(|segment| !segment.is_empty())
    }

    /// The path without its parameters' names.
    pub(crate) fn pattern(&self) -> Vec<Option<&str>> {
        self.segments().map(|segment| placeholder(segment).is_none().then_some(segment)).collect()
    }

    /// Those of success.
    pub fn statuses(&self) -> std::collections::BTreeSet<u16> {
        let stops = all_steps(&self.steps).filter_map(|step| match &step.action {
            Action::Stop(stop) if stop.status < 400 => Some(stop.status),
            _ => None,
        });
        stops.chain([self.answer.status]).collect()
    }

    /// Declares each parameter that the path names, and no other, as a required one in the path.
    pub(crate) fn tidied(mut self) -> Self {
        self.path = format!("/{}", self.path.trim().trim_matches('/'));
        let named = Vec::from_iter(self.segments().filter_map(placeholder).map(String::from));
        // One that has only been renamed keeps its type.
        let mut fresh = Vec::from_iter(
            named.iter().filter(|name| self.parameters.iter().all(|field| field.name != **name)),
        )
        .into_iter();
        for field in self
            .parameters
            .iter_mut()
            .filter(|field| field.place == Place::Path && !named.contains(&field.name))
        {
            fresh.next().into_iter().for_each(|name| field.name.clone_from(name));
        }
        self.parameters.retain(|field| field.place != Place::Path || named.contains(&field.name));
        for name in named {
            match self.parameters.iter_mut().find(|field| field.name == name) {
                Some(field) => (field.place, field.required) = (Place::Path, true),
                None => self.parameters.push(Field {
                    name,
                    place: Place::Path,
                    required: true,
                    ..Field::default()
                }),
            }
        }
        self
    }

    /// What its first check of the body expects. `None` if it takes no body.
    pub fn body(&self) -> Option<Field> {
        let checked = all_steps(&self.steps).find_map(|step| match &step.action {
            Action::Validate(check) if matches!(check.from.trim(), "" | "$body") => Some(Field {
                kind: FieldType::Object,
                list: check.list,
                required: true,
                fields: check.fields.clone(),
                ..Field::default()
            }),
            _ => None,
        });
        (self.method != Method::Get).then(|| checked.unwrap_or_else(Field::anything))
    }

    /// Whether it may change anything, here or upstream.
    pub fn changes_anything(&self) -> bool {
        all_steps(&self.steps).any(|step| step.action.changes_anything())
    }

    pub fn formats(&self) -> Vec<Format> {
        self.answer.format.map_or(Format::ALL.into(), |format| vec![format])
    }

    pub(crate) fn root(&self) -> &str {
        if self.answer.root.is_empty() { &self.name } else { &self.answer.root }
    }
}
