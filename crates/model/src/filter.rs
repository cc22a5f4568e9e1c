//! Which devices a list, an export or a bulk action is about, and the groups and views that name such sets.

use std::{cmp::Ordering, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Problem, Value, excerpt, fleet::DeviceStatus};

pub type GroupId = i64;

/// A device must meet all that is given.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams, utoipa::ToSchema), into_params(parameter_in = Query))]
#[serde(rename_all = "camelCase")]
pub struct DeviceFilter {
    /// Part of a name, label or tag, in any letter case.
    pub search: Option<String>,
    pub product: Option<String>,
    pub status: Option<DeviceStatus>,
    /// A whole tag, in any letter case.
    pub tag: Option<String>,
    pub group: Option<GroupId>,
    /// Only the caller's favourites.
    pub favourite: Option<bool>,
    /// Conditions on current values, such as `temperature > 30, valve = open`.
    #[serde(rename = "where")]
    pub conditions: Option<String>,
    /// `name`, `lastSeen` or `value.` and a property. A leading `-` reverses it.
    pub sort: Option<String>,
    /// Properties whose current values each device is to carry, with commas between.
    pub columns: Option<String>,
}

impl DeviceFilter {
    pub const KEYS: [&str; 9] =
        ["search", "product", "status", "tag", "group", "favourite", "where", "sort", "columns"];

    pub fn conditions(&self) -> Result<Vec<Condition>, Problem> {
        items(&self.conditions).map(str::parse).collect()
    }

    pub fn columns(&self) -> Vec<&str> {
        items(&self.columns).collect()
    }

    /// The order, and whether it is reversed.
    pub fn order(&self) -> Result<(Order<'_>, bool), Problem> {
        let sort = self.sort.as_deref().unwrap_or("name");
        let (key, is_reversed) = sort.strip_prefix('-').map_or((sort, false), |key| (key, true));
        let order = match (key, key.strip_prefix("value.")) {
            ("name", _) => Order::Name,
            ("lastSeen", _) => Order::LastSeen,
            (_, Some(property)) => Order::Value(property),
            _ => {
                return Err(Problem::invalid(format!(
                    "sort is {}: use name, lastSeen or value.PROPERTY",
                    excerpt(sort)
                )));
            }
        };
        Ok((order, is_reversed))
    }
}

fn items(list: &Option<String>) -> impl Iterator<Item = &str> {
    list.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order<'a> {
    Name,
    LastSeen,
    Value(&'a str),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub property: String,
    /// How the reading may compare with what was typed.
    accepted: &'static [Ordering],
    text: String,
    number: Option<f64>,
}

impl FromStr for Condition {
    type Err = Problem;

    fn from_str(condition: &str) -> Result<Self, Problem> {
        use Ordering::{Equal, Greater, Less};
        const SIGNS: [(&str, &[Ordering]); 7] = [
            (">=", &[Greater, Equal]),
            ("<=", &[Less, Equal]),
            ("!=", &[Less, Greater]),
            ("==", &[Equal]),
            ("=", &[Equal]),
            (">", &[Greater]),
            ("<", &[Less]),
        ];
        let refuse = |advice: &str| {
            Problem::invalid(format!("the condition {} {advice}", excerpt(condition)))
        };
        let (property, rest) =
            condition.split_at(condition.find(['<', '>', '=', '!']).unwrap_or(0));
        let (text, accepted) = SIGNS
            .into_iter()
            .find_map(|(sign, accepted)| Some((rest.strip_prefix(sign)?.trim(), accepted)))
            .filter(|_| !property.trim().is_empty())
            .ok_or_else(|| refuse("needs a property, a sign and a value, as in level > 20.5"))?;
        let text = text.trim_matches('"').to_lowercase();
        let number = match text.as_str() {
            "true" | "on" => Some(1.0),
            "false" | "off" => Some(0.0),
            text => text.parse().ok().filter(|number: &f64| number.is_finite()),
        };
        if number.is_none() && accepted.contains(&Less) != accepted.contains(&Greater) {
            return Err(refuse("needs a number with no unit after its sign"));
        }
        Ok(Self { property: property.trim().into(), accepted, text, number })
    }
}

impl Condition {
    pub fn is_met_by(&self, reading: &Value) -> bool {
        let compared = match (reading, reading.as_number().zip(self.number)) {
            (_, Some((reading, wanted))) => reading.partial_cmp(&wanted),
            (Value::Text(text) | Value::Json(text), _) => {
                Some(text.chars().flat_map(char::to_lowercase).cmp(self.text.chars()))
            }
            _ => None,
        };
        compared.is_some_and(|compared| self.accepted.contains(&compared))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Group {
    pub id: GroupId,
    pub name: String,
    pub devices: u64,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Named {
    pub name: String,
}

/// A filter that a tenant's people share by name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SavedView {
    #[serde(default)]
    pub id: i64,
    pub name: String,
    pub filter: DeviceFilter,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_is_read_as_people_type_it() {
        let open = Value::Text("Open".into());
        for (condition, reading, is_met) in [
            ("t>30", Value::Float(30.0), false),
            (" t >= 30 ", Value::Int(30), true),
            ("t<-1.5", Value::Float(-2.0), true),
            ("t != 3", Value::Int(4), true),
            ("t = ON", Value::Bool(true), true),
            ("t == \"open\"", open.clone(), true),
            ("t != open", open, false),
            ("t = open", Value::Int(1), false),
        ] {
            assert_eq!(condition.parse::<Condition>().unwrap().is_met_by(&reading), is_met);
        }
        for bad in ["t", "> 3", "t ! 3", "t > 30 °C", "t < nan"] {
            assert!(bad.parse::<Condition>().is_err(), "{bad}");
        }
    }
}
