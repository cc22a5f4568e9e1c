use muster_model::{Problem, check_label, excerpt, limits};
use muster_platform::table::simplified;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::is_default;
use crate::Result;

/// A parameter, or a part of a body or an answer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: FieldType,
    /// Where a parameter comes from. One that the path names is in the path.
    #[serde(rename = "in", skip_serializing_if = "is_default")]
    pub place: Place,
    #[serde(skip_serializing_if = "is_default")]
    pub list: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub required: bool,
    /// As a caller would type it.
    #[serde(skip_serializing_if = "is_default")]
    pub default: String,
    /// The only texts that are allowed.
    #[serde(skip_serializing_if = "is_default")]
    pub values: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub minimum: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub maximum: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    /// Of an object.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(no_recursion)]
    pub fields: Vec<Field>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum FieldType {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
    /// RFC 3339.
    Time,
    Object,
    Any,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Place {
    #[default]
    Query,
    Path,
    Header,
}

impl FieldType {
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "text",
            Self::Integer => "whole number",
            Self::Number => "number",
            Self::Boolean => "true or false",
            Self::Time => "time",
            Self::Object => "object",
            Self::Any => "anything",
        }
    }

    pub(crate) fn is_numeric(self) -> bool {
        matches!(self, Self::Integer | Self::Number)
    }
}

impl Field {
    /// Whether a caller must give it.
    pub fn is_needed(&self) -> bool {
        self.required && self.default.is_empty()
    }

    pub(crate) fn anything() -> Self {
        Self { kind: FieldType::Any, ..Self::default() }
    }

    /// Callers may write a name in any case and with any marks, so no two may differ only in those.
    pub(crate) fn check_all(fields: &[Self], depth: usize) -> Result<()> {
        if depth > limits::ENDPOINT_DEPTH {
            let most = limits::ENDPOINT_DEPTH;
            return Err(Problem::invalid(format!("fields may be nested {most} deep")));
        }
        let mut names = std::collections::HashSet::new();
        for field in fields {
            let refuse =
                |cause: &str| Err(Problem::invalid(format!("{} {cause}", excerpt(&field.name))));
            check_label("a field's name", &field.name)?;
            match simplified(&field.name) {
                name if name.is_empty() => return Err(Problem::invalid("a field needs a name")),
                name if !names.insert(name.clone()) => return refuse("is declared twice"),
                _ => {}
            }
            let has_bounds = field.minimum.or(field.maximum).is_some();
            if has_bounds && !field.kind.is_numeric() {
                return refuse("is not a number, so it can have no minimum or maximum");
            }
            if field.minimum.zip(field.maximum).is_some_and(|(least, most)| least > most) {
                return refuse("has a minimum above its maximum");
            }
            if !field.values.is_empty() && field.kind != FieldType::String {
                return refuse("is not text, so it can have no list of allowed values");
            }
            if field.fields.is_empty() == (field.kind == FieldType::Object) {
                return refuse("must have fields inside if it is an object, and none otherwise");
            }
            Self::check_all(&field.fields, depth + 1)?;
        }
        Ok(())
    }
}
