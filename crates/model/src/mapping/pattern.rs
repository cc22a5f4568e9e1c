//! Topic patterns, such as `tele/{device}/SENSOR`, and MQTT's own filters.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Problem, excerpt, limits, topic::overlap};

const DEVICE: &str = "{device}";
/// For names that may hold a slash.
const LONG_DEVICE: &str = "{device+}";
const PROPERTY: &str = "{property}";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(String);

#[derive(Debug, Default, PartialEq)]
pub struct Captures<'a> {
    pub device: Option<&'a str>,
    pub property: Option<&'a str>,
}

impl Pattern {
    pub fn has_device(&self) -> bool {
        self.0.contains(DEVICE) || self.0.contains(LONG_DEVICE)
    }

    pub fn has_property(&self) -> bool {
        self.0.contains(PROPERTY)
    }

    pub fn has_wildcard(&self) -> bool {
        self.0.split('/').any(|level| level == "+" || level == "#")
    }

    /// The narrowest filter that has all its topics.
    pub fn filter(&self) -> String {
        let mut levels = Vec::new();
        for level in self.0.split('/') {
            if level == LONG_DEVICE {
                levels.push("#");
                break;
            }
            levels.push(if level.contains('{') { "+" } else { level });
        }
        levels.join("/")
    }

    pub fn capture<'a>(&self, topic: &'a str) -> Option<Captures<'a>> {
        let (mut captures, mut rest, mut levels) =
            (Captures::default(), Some(topic), self.0.split('/'));
        while let Some(wanted) = levels.next() {
            if wanted == "#" {
                return Some(captures);
            }
            let end = match wanted {
                LONG_DEVICE => match levels.clone().count() {
                    0 => None,
                    after => Some(rest?.rmatch_indices('/').nth(after - 1)?.0),
                },
                _ => rest?.find('/'),
            };
            let level = &rest?[..end.unwrap_or(rest?.len())];
            rest = end.and_then(|end| rest?.get(end + 1..));
            let Some((before, (name, after))) = wanted
                .split_once('{')
                .and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
            else {
                (wanted == "+" || wanted == level).then_some(())?;
                continue;
            };
            let caught = level
                .strip_prefix(before)?
                .strip_suffix(after)
                .filter(|caught| !caught.is_empty())?;
            *if name == "property" { &mut captures.property } else { &mut captures.device } =
                Some(caught);
        }
        rest.is_none().then_some(captures)
    }

    /// `None` if the names would make it another kind of topic.
    pub fn topic(&self, device: &str, property: &str) -> Option<String> {
        let level = |level: &str| {
            let name = if level.contains(PROPERTY) { property } else { device };
            [LONG_DEVICE, DEVICE, PROPERTY]
                .iter()
                .find(|mark| level.contains(*mark))
                .map_or(level.into(), |mark| level.replace(mark, name))
        };
        let topic = Vec::from_iter(self.0.split('/').map(level)).join("/");
        (!topic.contains(['+', '#', '\0'])
            && !is_reserved(&topic)
            && self.capture(&topic).is_some())
        .then_some(topic)
    }
}

/// Whether it is the broker's or Muster's, although a first level of `+` would match it.
fn is_reserved(topic: &str) -> bool {
    topic.starts_with('$') || matches!(topic.split('/').next(), Some("iot" | "unrouted"))
}

/// Whether `wide` has every topic of `narrow`, which may be a topic itself.
pub fn covers(wide: &str, narrow: &str) -> bool {
    let mut levels = narrow.split('/');
    let covered = wide.split('/').find_map(|wanted| match (wanted, levels.next()) {
        ("#", _) => Some(true),
        (_, None | Some("#")) => Some(false),
        (_, Some(level)) => (wanted != "+" && wanted != level).then_some(false),
    });
    !is_reserved(narrow) && covered.unwrap_or_else(|| levels.next().is_none())
}

/// Without those that another covers, since a broker sends a message once for each filter that it meets.
pub fn widest(filters: impl IntoIterator<Item = String>) -> Vec<String> {
    let all = std::collections::BTreeSet::from_iter(filters);
    all.iter()
        .filter(|filter| !all.iter().any(|other| other != *filter && covers(other, filter)))
        .cloned()
        .collect()
}

/// What every topic of the filter starts with.
pub fn fixed_start(filter: &str) -> &str {
    filter[..filter.find(['+', '#']).unwrap_or(filter.len())].trim_end_matches('/')
}

impl FromStr for Pattern {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let levels = Vec::from_iter(text.split('/'));
        let is_plain =
            |text: &str| !text.contains(['+', '#', '{', '}']) && !text.contains(char::is_control);
        let is_sound = |(place, level): (usize, &&str)| match *level {
            "#" => place + 1 == levels.len() && !text.contains(LONG_DEVICE),
            "+" | LONG_DEVICE => true,
            level => [DEVICE, PROPERTY].iter().any(|mark| is_plain(&level.replacen(mark, "", 1))),
        };
        let pattern = Self(text.into());
        let cause = if text.is_empty()
            || text.len() > limits::TOPIC_BYTES
            || levels.len() > limits::TOPIC_LEVELS
        {
            format!(
                "must have 1 to {} bytes, in up to {} levels",
                limits::TOPIC_BYTES,
                limits::TOPIC_LEVELS
            )
        } else if !levels.iter().enumerate().all(is_sound)
            || text.matches("{device").count() > 1
            || text.matches(PROPERTY).count() > 1
        {
            "may have {device} or {device+} once, {property} once, + as a whole level, and # as the last".into()
        } else if is_reserved(text) || overlap(&pattern.filter(), crate::topic::EVERY_DEVICE) {
            "reaches into the broker's or Muster's own topics: start it with a fixed level of your own".into()
        } else {
            return Ok(pattern);
        };
        Err(Problem::invalid(format!("the topic {} {cause}", excerpt(text))))
    }
}

impl TryFrom<String> for Pattern {
    type Error = Problem;

    fn try_from(text: String) -> Result<Self, Problem> {
        text.parse()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_captures_the_device_and_gives_its_topic_back() {
        for (pattern, topic, device) in [
            ("tele/{device}/SENSOR", "tele/Pump 2/SENSOR", Some("Pump 2")),
            ("tele/{device}/SENSOR", "tele/a/b/SENSOR", None),
            ("tele/{device}/SENSOR", "tele//SENSOR", None),
            ("tele/{device}/SENSOR", "tele/a/SENSOR/", None),
            ("z/{device+}", "z/hall/lamp", Some("hall/lamp")),
            ("z/{device+}/set", "z/hall/lamp/set", Some("hall/lamp")),
            ("z/{device+}/set", "z/set", None),
            ("s/esp-{device}.up", "s/esp-{property}.up", Some("{property}")),
        ] {
            let pattern: Pattern = pattern.parse().unwrap();
            assert_eq!(
                pattern.capture(topic).and_then(|captures| captures.device),
                device,
                "{topic}"
            );
            if let Some(device) = device {
                assert_eq!(pattern.topic(device, "x").as_deref(), Some(topic));
                assert!(covers(&pattern.filter(), topic));
            }
        }
        let command: Pattern = "cmnd/{device}/POWER".parse().unwrap();
        assert_eq!(["a/b", "#", "+"].map(|device| command.topic(device, "")), [None, None, None]);
        for bad in [
            "",
            "#",
            "{device}/#",
            "iot/#",
            "$SYS/x",
            "a/#/b",
            "a/b+",
            "a/{name}",
            "a/{device}/{device}",
            "a/{device+}/#",
        ] {
            assert!(bad.parse::<Pattern>().is_err(), "{bad}");
        }
    }

    #[test]
    fn filters_cover_and_overlap_as_mqtt_has_it() {
        for (a, b, is_covered, is_shared) in [
            ("a/#", "a", true, true),
            ("a/+/#", "a/b/+/c", true, true),
            ("a/+", "a/#", false, true),
            ("a/b", "a/+", false, true),
            ("+/online", "tele/+/#", false, true),
            ("a/+", "a/b/c", false, false),
            ("a/+/c", "a/b", false, false),
            ("+/online", "iot/online", false, true),
        ] {
            assert_eq!(
                (covers(a, b), overlap(a, b), overlap(b, a)),
                (is_covered, is_shared, is_shared),
                "{a} and {b}"
            );
        }
    }
}
