//! Thing models: what a product's devices may report and be told.

mod convert;

use std::collections::{BTreeMap, HashSet};

pub use convert::check_free_json;
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Json, Problem, Value, check_label, excerpt, limits, names, rollup::Retention};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[serde(default, deny_unknown_fields)]
pub struct ThingModel {
    /// Unique on the server, and never reused.
    pub key: String,
    pub name: String,
    pub properties: IndexMap<String, Property>,
    /// Describes events. Others are stored too.
    #[serde(
        default,
        deserialize_with = "names_or_map",
        skip_serializing_if = "IndexMap::is_empty"
    )]
    pub events: IndexMap<String, Described>,
    /// When any is listed, no other can be called.
    #[serde(
        default,
        deserialize_with = "names_or_map",
        skip_serializing_if = "IndexMap::is_empty"
    )]
    pub methods: IndexMap<String, Described>,
    /// The IANA zone of timestamps that have no offset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    pub trust_clock: bool,
    pub offline_after_seconds: u32,
    pub ack_all: bool,
    pub require_signature: bool,
    pub learn: bool,
    /// A replacement that leaves it out keeps what the product had, so that no history goes by oversight.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[serde(deny_unknown_fields)]
pub struct Property {
    #[serde(rename = "type")]
    pub kind: PropertyType,
    /// Shown in place of the property's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scale: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub writable: bool,
    /// Its desired value stays after it is met.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub persistent: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum PropertyType {
    #[default]
    Float,
    Int,
    Bool,
    String,
    Enum,
    Json,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Described {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// An example, which the web app offers when the method is called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub params: Option<Json>,
}

/// One device's own scale and offset for a property, in place of its product's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[serde(deny_unknown_fields)]
pub struct Scaling {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scale: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<f64>,
}

pub type Overrides = BTreeMap<String, Scaling>;

fn names_or_map<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<IndexMap<String, Described>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "expected a list of names, or an object with a member for each name"
    )]
    enum Spelling {
        Names(Vec<String>),
        Map(IndexMap<String, Described>),
    }
    Ok(match Spelling::deserialize(input)? {
        Spelling::Names(names) => {
            names.into_iter().map(|name| (name, Described::default())).collect()
        }
        Spelling::Map(map) => map,
    })
}

impl Default for ThingModel {
    fn default() -> Self {
        Self {
            key: String::new(),
            name: String::new(),
            properties: IndexMap::new(),
            events: IndexMap::new(),
            methods: IndexMap::new(),
            time_zone: None,
            trust_clock: true,
            offline_after_seconds: 300,
            ack_all: false,
            require_signature: false,
            learn: false,
            retention: None,
        }
    }
}

impl ThingModel {
    pub fn validate(&self) -> Result<(), Problem> {
        names::check_product_key(&self.key)?;
        check_label("the name", &self.name)?;
        if self.offline_after_seconds == 0 {
            return Err(Problem::invalid("offlineAfterSeconds must be at least 1"));
        }
        if self.properties.len() > limits::PROPERTIES_PER_PRODUCT {
            let most = limits::PROPERTIES_PER_PRODUCT;
            return Err(Problem::invalid(format!("a product has at most {most} properties")));
        }
        self.retention.unwrap_or_default().validate()?;
        let mut taken = HashSet::new();
        for (name, property) in &self.properties {
            for spelling in std::iter::once(name).chain(&property.aliases) {
                check_property_name(spelling).map_err(|problem| {
                    let name = names::allowed_property_name(spelling);
                    Problem::invalid(format!(
                        "{problem}; for a ThingsBoard device's key, name it {name}"
                    ))
                })?;
                if !taken.insert(spelling) {
                    return Err(Problem::invalid(format!(
                        "\"{spelling}\" names more than one property"
                    )));
                }
            }
            property
                .validate()
                .map_err(|cause| Problem::invalid(format!("property \"{name}\": {cause}")))?;
        }
        self.methods.keys().try_for_each(|name| check_method_name(name))
    }

    pub fn validate_overrides(&self, overrides: &Overrides) -> Result<(), Problem> {
        for (name, scaling) in overrides {
            if !self.properties.get(name).is_some_and(|property| property.kind.is_number()) {
                return Err(Problem::invalid(format!(
                    "{} is not a float or int property",
                    excerpt(name)
                )));
            }
            if scaling.scale == Some(0.0) {
                return Err(Problem::invalid(format!("the scale of \"{name}\" cannot be 0")));
            }
        }
        Ok(())
    }
}

pub fn check_property_name(name: &str) -> Result<(), Problem> {
    names::check_name("property name", name, "_-.:", "label")
}

pub fn check_method_name(name: &str) -> Result<(), Problem> {
    names::check_name("method name", name, "_-.:", "description")
}

impl Property {
    /// What `learn` makes of a first reading. Numbers become floats, as 21 may be followed by 21.5.
    pub fn inferred_from(sent: &Json) -> Option<Self> {
        let kind = match sent {
            Json::Null => return None,
            Json::Bool(_) => PropertyType::Bool,
            Json::Number(_) => PropertyType::Float,
            Json::String(_) => PropertyType::String,
            Json::Array(_) | Json::Object(_) => PropertyType::Json,
        };
        Some(Self { kind, ..Self::default() })
    }

    /// The values for off and on, if the property is a switch.
    pub fn switch_positions(&self) -> Option<[Json; 2]> {
        let named = |word: &str| {
            let value = self.values.iter().find(|value| value.eq_ignore_ascii_case(word))?;
            Some(Json::from(value.as_str()))
        };
        match (self.kind, self.values.len()) {
            (PropertyType::Bool, _) => Some([false.into(), true.into()]),
            (PropertyType::Enum, 2) => [["off", "on"], ["closed", "open"]]
                .into_iter()
                .find_map(|[off, on]| Some([named(off)?, named(on)?])),
            _ => None,
        }
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        for text in self.label.iter().chain(&self.unit).chain(&self.values) {
            check_label("a label, unit or value", text).map_err(|problem| problem.message)?;
        }
        let has_number_settings =
            [self.min, self.max, self.scale, self.offset].iter().any(Option::is_some);
        let cause = if has_number_settings && !self.kind.is_number() {
            "min, max, scale and offset are for float and int only"
        } else if self.min.zip(self.max).is_some_and(|(min, max)| min > max) {
            "min is above max"
        } else if self.scale == Some(0.0) {
            "scale cannot be 0"
        } else if (self.kind == PropertyType::Enum) == self.values.is_empty() {
            "an enum needs values, and no other type takes them"
        } else if self.persistent && !self.writable {
            "only a writable property can be persistent"
        } else {
            return Ok(());
        };
        Err(cause.into())
    }
}

impl PropertyType {
    pub const ALL: [Self; 6] =
        [Self::Float, Self::Int, Self::Bool, Self::String, Self::Enum, Self::Json];

    pub fn name(self) -> &'static str {
        match self {
            Self::Float => "float",
            Self::Int => "int",
            Self::Bool => "bool",
            Self::String => "string",
            Self::Enum => "enum",
            Self::Json => "json",
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Float | Self::Int)
    }

    /// Whether it has rollups, and so can be drawn.
    pub fn is_rolled_up(self) -> bool {
        !matches!(self, Self::String | Self::Json)
    }

    pub fn stores(self, value: &Value) -> bool {
        match value {
            Value::Float(_) => self == Self::Float,
            Value::Int(_) => self == Self::Int,
            Value::Bool(_) => self == Self::Bool,
            Value::Text(_) => matches!(self, Self::String | Self::Enum),
            Value::Json(_) => self == Self::Json,
        }
    }
}
