//! How the topics and payloads of devices that know nothing of Muster become readings, presence and commands.

mod api;
mod decode;
mod encode;
pub mod pattern;
pub mod zigbee;

pub use api::{Adopted, MappedMessage, Mapping, NewMapping, Preset};
pub use decode::{Decoded, Meaning};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use self::pattern::Pattern;
use crate::{Json, Problem, limits, thing::Property};

/// Starts the key of the product that holds a tenant's mappings' logins.
pub const LOGIN_PRODUCT: &str = "mappings";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = MappingDefinition))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Definition {
    /// The key of the product that new devices join.
    pub product: String,
    /// The IANA zone of times that have no offset. The product's unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// The first whose topic and `when` fit is used.
    pub readings: Vec<ReadingSource>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub presence: Vec<PresenceSource>,
    /// By the property that it sets. A name may have one `*`, here and below.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub commands: IndexMap<String, CommandTemplate>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub methods: IndexMap<String, CommandTemplate>,
    /// Asks a device for its state: when it comes online, and when it does not confirm a command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refresh: Option<CommandTemplate>,
    /// How a property enters the model when it is first seen.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub learn: IndexMap<String, Property>,
    /// Where Zigbee2MQTT lists its devices.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub zigbee_devices: Option<Pattern>,
    /// Topics that its login may use and that mean nothing, even if an entry in readings fits them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    pub ignore: Vec<Pattern>,
    /// Further topics that its login may use. Their messages are shown, and not stored.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    pub other_topics: Vec<Pattern>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadingSource {
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub topic: Pattern,
    /// Paths, each with the text that it must hold.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub when: IndexMap<String, String>,
    /// Each property's path, such as `DS18B20.Temperature`. An empty one is the whole payload.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub properties: IndexMap<String, String>,
    /// Paths that become properties of their own name. With `{property}` in the topic, the names that count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub take: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skip: Vec<String>,
    /// The path at which those of `take` begin.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub under: String,
    /// Takes an object or a list as one value.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub whole: bool,
    /// The path of the time. Without one it is that of receipt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// As in `%d.%m.%Y %H:%M`. Unix time and RFC 3339 need none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_format: Option<String>,
    /// A message that has this path is kept as refused, with what it says there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct PresenceSource {
    /// With no `{device}`, going offline is that of every device.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub topic: Pattern,
    /// It is not needed in a payload that is plain text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    pub online: String,
    pub offline: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct CommandTemplate {
    /// `{property}` in it is the property's or the method's name.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub topic: Pattern,
    /// Text or JSON, with any of `{value}`, `{property}`, `{device}`, `{topic}` and `{*}`.
    pub payload: Json,
    /// What is sent in place of a value, as in `{"true": "ON"}`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub values: IndexMap<String, Json>,
}

/// What the `*` in `glob` stands for in `name`.
fn fit<'a>(glob: &str, name: &'a str) -> Option<&'a str> {
    match glob.split_once('*') {
        Some((before, after)) => name.strip_prefix(before)?.strip_suffix(after),
        None => (glob == name).then_some(""),
    }
}

/// An exact name wins, and else the longest that fits.
fn find<'a, T>(table: &'a IndexMap<String, T>, name: &'a str) -> Option<(&'a T, &'a str)> {
    let fitting = table.iter().filter_map(|(glob, entry)| Some((entry, fit(glob, name)?)));
    table.get(name).map(|entry| (entry, "")).or_else(|| fitting.min_by_key(|(_, star)| star.len()))
}

impl Definition {
    /// Those that Muster listens to.
    pub fn uplink_filters(&self) -> Vec<String> {
        let read = self.readings.iter().map(|source| &source.topic);
        let read = read
            .chain(self.presence.iter().map(|source| &source.topic))
            .chain(&self.zigbee_devices);
        pattern::widest(read.chain(&self.other_topics).map(Pattern::filter))
    }

    /// All that its login may use.
    pub fn filters(&self) -> Vec<String> {
        let others = self.templates().map(|template| &template.topic).chain(&self.ignore);
        pattern::widest(others.map(Pattern::filter).chain(self.uplink_filters()))
    }

    pub fn described(&self, property: &str) -> Option<Property> {
        let (described, star) = find(&self.learn, property)?;
        let label =
            described.label.as_ref().map(|label| crate::as_label(&label.replace("{*}", star)));
        Some(Property { label, ..described.clone() })
    }

    pub fn check(&self) -> Result<(), Problem> {
        if serde_json::json!(self).to_string().len() > limits::MAPPING_BYTES {
            return Err(Problem::invalid(format!(
                "a mapping has at most {} KiB",
                limits::MAPPING_BYTES >> 10
            )));
        }
        if self.filters().len() > limits::FILTERS_PER_MAPPING {
            return Err(Problem::invalid(format!(
                "a mapping has at most {} topics that differ",
                limits::FILTERS_PER_MAPPING
            )));
        }
        if self.readings.is_empty() {
            return Err(Problem::invalid("a mapping needs at least one entry in readings"));
        }
        let refuse = |topic: &Pattern, cause: &str| {
            Err(Problem::invalid(format!("the topic \"{topic}\" {cause}")))
        };
        for ReadingSource { topic, properties, take, skip, time, time_format, .. } in &self.readings
        {
            properties.keys().try_for_each(|name| crate::thing::check_property_name(name))?;
            if !topic.has_device() {
                return refuse(topic, "needs {device} where it names the device");
            } else if properties.is_empty() && take.is_empty() && !topic.has_property() {
                return refuse(topic, "reads nothing: give it properties, or \"take\": [\"*\"]");
            } else if let Some(Err(cause)) = time_format
                .as_ref()
                .map(|format| jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::default()))
            {
                return refuse(topic, &format!("has a timeFormat that cannot be used: {cause}"));
            } else if self.templates().any(|template| template.topic == *topic) {
                return refuse(
                    topic,
                    "is a command's too, so Muster would take its own commands for readings",
                );
            } else if let Some(glob) =
                take.iter().chain(skip).find(|glob| glob.matches('*').count() > 1)
            {
                return refuse(
                    topic,
                    &format!("has {} with more than one *", crate::excerpt(glob)),
                );
            } else if time_format.is_some() && time.is_none() {
                return refuse(topic, "has a timeFormat and no time");
            }
        }
        if let Some(source) =
            self.presence.iter().find(|source| source.online.eq_ignore_ascii_case(&source.offline))
        {
            return refuse(&source.topic, "has one word for both online and offline");
        }
        if let Some(template) = self
            .templates()
            .find(|template| template.topic.has_wildcard() || !template.topic.has_device())
        {
            return refuse(
                &template.topic,
                "is a command's, so it needs {device} and can have no wildcard",
            );
        }
        for template in self.templates() {
            let parts = template
                .values
                .values()
                .chain([&template.payload])
                .try_for_each(crate::thing::check_free_json)
                .and_then(|()| template.check_marks());
            parts
                .or_else(|cause| refuse(&template.topic, &format!("has a payload that {cause}")))?;
        }
        if let Some(name) = self
            .learn
            .iter()
            .find_map(|(name, property)| (!property.aliases.is_empty()).then_some(name))
        {
            return Err(Problem::invalid(format!(
                "learn, {}: aliases are set in the product",
                crate::excerpt(name)
            )));
        }
        let described = |(name, property): (&String, &Property)| {
            property.validate().map_err(|cause| {
                Problem::invalid(format!("learn, {}: {cause}", crate::excerpt(name)))
            })
        };
        self.learn.iter().try_for_each(described)
    }

    fn templates(&self) -> impl Iterator<Item = &CommandTemplate> {
        self.commands.values().chain(self.methods.values()).chain(&self.refresh)
    }

    /// With `prefix` and a slash before each topic.
    pub fn under(mut self, prefix: &str) -> Result<Self, Problem> {
        let topics = self.readings.iter_mut().map(|source| &mut source.topic);
        let topics = topics.chain(self.presence.iter_mut().map(|source| &mut source.topic));
        let topics = topics.chain(
            self.commands
                .values_mut()
                .chain(self.methods.values_mut())
                .chain(&mut self.refresh)
                .map(|template| &mut template.topic),
        );
        for topic in topics
            .chain(&mut self.zigbee_devices)
            .chain(&mut self.ignore)
            .chain(&mut self.other_topics)
        {
            *topic = format!("{}/{topic}", prefix.trim().trim_end_matches('/')).parse()?;
        }
        Ok(self)
    }
}
