//! The only place where Muster's own topics are split or formatted.

use crate::DeviceAddress;

/// Covers the topics of every device.
pub const EVERY_DEVICE: &str = "iot/+/+/+/+";

/// What a device may publish to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Uplink {
    Report,
    CommandGet,
    CommandReply,
    Online,
    Offline,
    FirmwareStatus,
    ChunkRequest,
}

/// What a device may receive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Downlink {
    Reply,
    CommandSet,
    FirmwareOffer,
    Chunk,
}

impl Uplink {
    pub const ALL: [Self; 7] = [
        Self::Report,
        Self::CommandGet,
        Self::CommandReply,
        Self::Online,
        Self::Offline,
        Self::FirmwareStatus,
        Self::ChunkRequest,
    ];
    /// Those that nothing works without.
    pub const BASIC: [Self; 5] =
        [Self::Report, Self::CommandGet, Self::CommandReply, Self::Online, Self::Offline];
    /// Apart, since a broker whose rules name each topic may refuse these.
    pub const FIRMWARE: [Self; 2] = [Self::FirmwareStatus, Self::ChunkRequest];

    pub fn suffix(self) -> &'static str {
        match self {
            Self::Report => "data/report",
            Self::CommandGet => "cmd/get",
            Self::CommandReply => "cmd/reply",
            Self::Online => "event/online",
            Self::Offline => "event/offline",
            Self::FirmwareStatus => "ota/status",
            Self::ChunkRequest => "ota/get",
        }
    }

    pub fn topic(self, device: &DeviceAddress) -> String {
        topic(device, self.suffix())
    }

    /// The filter for this channel of every device.
    pub fn filter(self) -> String {
        any_device(self.suffix())
    }

    /// The device and channel that `topic` belongs to.
    pub fn split(topic: &str) -> Option<(DeviceAddress, Self)> {
        let mut levels = topic.split('/').skip(1);
        let device = DeviceAddress::new(levels.next()?, levels.next()?).ok()?;
        let channel = Self::parse(&device, topic)?;
        Some((device, channel))
    }

    /// `None` unless `device` may publish to `topic`.
    pub fn parse(device: &DeviceAddress, topic: &str) -> Option<Self> {
        let suffix = own_suffix(device, topic)?;
        Self::ALL.into_iter().find(|channel| channel.suffix() == suffix)
    }
}

impl Downlink {
    pub const ALL: [Self; 4] = [Self::Reply, Self::CommandSet, Self::FirmwareOffer, Self::Chunk];
    pub const BASIC: [Self; 2] = [Self::Reply, Self::CommandSet];
    pub const FIRMWARE: [Self; 2] = [Self::FirmwareOffer, Self::Chunk];

    fn suffix(self) -> &'static str {
        match self {
            Self::Reply => "data/reply",
            Self::CommandSet => "cmd/set",
            Self::FirmwareOffer => "ota/offer",
            Self::Chunk => "ota/chunk",
        }
    }

    pub fn topic(self, device: &DeviceAddress) -> String {
        topic(device, self.suffix())
    }

    /// The filter for this channel of every device.
    pub fn filter(self) -> String {
        any_device(self.suffix())
    }

    /// Whether `filter` asks for this channel of `device`, and for nothing of another device.
    pub fn is_matched_by(self, device: &DeviceAddress, filter: &str) -> bool {
        let Some(filter) = own_suffix(device, filter) else { return false };
        let mut levels = self.suffix().split('/');
        for wanted in filter.split('/') {
            if wanted == "#" {
                return true;
            }
            if !levels.next().is_some_and(|level| wanted == "+" || wanted == level) {
                return false;
            }
        }
        levels.next().is_none()
    }
}

/// Whether some topic meets both filters. Either may be a topic itself.
pub fn overlap(a: &str, b: &str) -> bool {
    let (mut a, mut b) = (a.split('/'), b.split('/'));
    loop {
        match (a.next(), b.next()) {
            (Some("#"), _) | (_, Some("#")) | (None, None) => return true,
            (Some(a), Some(b)) if a == b || a == "+" || b == "+" => {}
            _ => return false,
        }
    }
}

/// The filter for all of one device's topics.
pub fn all_of(device: &DeviceAddress) -> String {
    topic(device, "#")
}

fn any_device(suffix: &str) -> String {
    format!("iot/+/+/{suffix}")
}

fn topic(device: &DeviceAddress, suffix: &str) -> String {
    format!("iot/{}/{}/{suffix}", device.product_key(), device.name())
}

fn own_suffix<'a>(device: &DeviceAddress, topic: &'a str) -> Option<&'a str> {
    ["iot", device.product_key(), device.name()]
        .into_iter()
        .try_fold(topic, |rest, level| rest.strip_prefix(level)?.strip_prefix('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_publishes_only_upwards_under_its_own_prefix() {
        let device = "p.d".parse().unwrap();
        for channel in Uplink::ALL {
            assert_eq!(Uplink::parse(&device, &channel.topic(&device)), Some(channel));
            assert_eq!(Uplink::split(&channel.topic(&device)), Some((device.clone(), channel)));
        }
        for topic in ["iot/p/d2/data/report", "iot/p/d/cmd/set", "iot/p/d/data/report/", "iot/p/d"]
        {
            assert_eq!(Uplink::parse(&device, topic), None, "{topic}");
        }
    }

    #[test]
    fn wildcards_work_only_below_the_device() {
        let device = "p.d".parse().unwrap();
        let matches = |filter| Downlink::CommandSet.is_matched_by(&device, filter);
        for filter in ["iot/p/d/cmd/set", "iot/p/d/#", "iot/p/d/+/set", "iot/p/d/cmd/set/#"] {
            assert!(matches(filter), "{filter}");
        }
        for filter in ["#", "iot/p/+/cmd/set", "iot/p/d/+", "iot/p/d/data/#", "iot/p/d/+/+/+"] {
            assert!(!matches(filter), "{filter}");
        }
    }
}
