use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Problem, limits};

// Internal ids are never reused, so a device made again under an old name starts empty.
pub type TenantId = i64;
pub type ProductId = i64;
pub type DeviceId = i64;
pub type UserId = i64;

/// A device's public name. Written as `{productKey}.{deviceName}`, it is also its MQTT login.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DeviceAddress {
    product_key: String,
    name: String,
}

impl DeviceAddress {
    pub fn new(product_key: &str, name: &str) -> Result<Self, Problem> {
        check_product_key(product_key)?;
        check_name("device name", name, "_-.:", "label")?;
        if matches!(name, "." | ".." | "import") {
            return Err(Problem::invalid(format!(
                "\"{name}\" is reserved and cannot name a device"
            )));
        }
        Ok(Self { product_key: product_key.into(), name: name.into() })
    }

    pub fn product_key(&self) -> &str {
        &self.product_key
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Display for DeviceAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.product_key, self.name)
    }
}

impl FromStr for DeviceAddress {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let (product_key, name) = text.split_once('.').ok_or_else(|| {
            Problem::invalid(format!("{} is not of the form productKey.deviceName", excerpt(text)))
        })?;
        Self::new(product_key, name)
    }
}

impl TryFrom<String> for DeviceAddress {
    type Error = Problem;

    fn try_from(text: String) -> Result<Self, Problem> {
        text.parse()
    }
}

impl From<DeviceAddress> for String {
    fn from(address: DeviceAddress) -> Self {
        address.to_string()
    }
}

pub(crate) fn check_product_key(key: &str) -> Result<(), Problem> {
    check_name("product key", key, "_-", "name")
}

/// `free_field` is where the user can put what a name may not hold.
pub(crate) fn check_name(
    what: &str,
    name: &str,
    marks: &str,
    free_field: &str,
) -> Result<(), Problem> {
    if let Some(bad) = name.chars().find(|c| !c.is_ascii_alphanumeric() && !marks.contains(*c)) {
        return Err(Problem::invalid(format!(
            "{what} {} holds {bad:?}: use only letters, digits and any of \"{marks}\", and put free text in the {free_field}",
            excerpt(name)
        )));
    }
    if name.is_empty() || name.len() > limits::NAME_CHARS {
        let most = limits::NAME_CHARS;
        return Err(Problem::invalid(format!("a {what} needs 1 to {most} characters")));
    }
    Ok(())
}

/// Checks text that people type freely. NUL is refused because PostgreSQL cannot store it.
pub fn check_label(what: &str, text: &str) -> Result<(), Problem> {
    if text.chars().count() > limits::LABEL_CHARS {
        let most = limits::LABEL_CHARS;
        return Err(Problem::invalid(format!("{what} is longer than {most} characters")));
    }
    if text.contains('\0') {
        return Err(Problem::invalid(format!("{what} holds a NUL character")));
    }
    Ok(())
}

/// The name itself if a device may have it, and else one that is made from it.
pub fn allowed_device_name(given: &str) -> String {
    DeviceAddress::new("any", given).map_or_else(|_| derived_name(given), |address| address.name)
}

/// The same for a property.
pub fn allowed_property_name(given: &str) -> String {
    crate::thing::check_property_name(given).map_or_else(|_| derived_name(given), |()| given.into())
}

/// The hash keeps apart texts that differ only in what is left out.
fn derived_name(given: &str) -> String {
    let words =
        given.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = Vec::from_iter(words).join("_");
    name.truncate(limits::NAME_CHARS - 7);
    format!(
        "{}-{}",
        if name.is_empty() { "x" } else { &name },
        hex::encode(&Sha256::digest(given)[..3])
    )
}

/// As much of a device's text as a label holds.
pub fn as_label(text: &str) -> String {
    text.chars().filter(|letter| *letter != '\0').take(limits::LABEL_CHARS).collect()
}

/// Quotes outside text for a message: escaped, and short however long the original.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(130) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_made_from_a_text_is_allowed_and_never_changes() {
        assert_eq!(allowed_device_name("Pump #2"), "Pump_2-bcc56f");
        assert_eq!(allowed_property_name("import"), "import");
        for text in ["", "..", "import", "温度", "a\0b", &"x y".repeat(100)] {
            assert!(DeviceAddress::new("thermo", &allowed_device_name(text)).is_ok(), "{text}");
        }
    }

    #[test]
    fn the_first_dot_ends_the_product_key() {
        let address: DeviceAddress = "thermo.hall.1:a".parse().unwrap();
        assert_eq!((address.product_key(), address.name()), ("thermo", "hall.1:a"));
    }

    #[test]
    fn names_that_would_break_a_route_are_refused() {
        for name in ["", ".", "..", "import", &"x".repeat(65)] {
            assert!(DeviceAddress::new("thermo", name).is_err(), "{name}");
        }
        assert!(DeviceAddress::new("thermo", &"x".repeat(64)).is_ok());
        assert!(DeviceAddress::new("a.b", "x").is_err());
    }
}
