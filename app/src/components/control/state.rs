use leptos::prelude::*;
use muster_model::{Json, command::CommandStatus, thing::Property};
use serde::{Deserialize, Serialize};

use crate::error::AppError;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Control {
    pub name: String,
    pub property: Property,
    pub reported: Option<Json>,
    /// A desired value that the device has not yet reported.
    pub pending: Option<Json>,
    /// The status and error of the last command for it, while that is still news.
    pub last: Option<(CommandStatus, Option<String>)>,
}

impl Control {
    pub fn shown(&self) -> Option<&Json> {
        self.pending.as_ref().or(self.reported.as_ref())
    }
}

#[cfg(feature = "ssr")]
impl Control {
    pub async fn all_of(
        platform: &muster_platform::Platform,
        actor: &muster_platform::Actor,
        address: &muster_model::DeviceAddress,
        model: &muster_model::thing::ThingModel,
        shadow: &muster_model::shadow::ShadowDocument,
    ) -> Result<Vec<Self>, AppError> {
        use muster_model::time::{DAY_MS, MINUTE_MS};

        let commands =
            platform.commands(actor, address, &muster_model::PageQuery::first(20)).await?.items;
        let now_ms = platform.clock.now_ms();
        let control = |(name, property): (&String, &Property)| {
            let is_pending = shadow.metadata.desired.get(name).is_some_and(|about| !about.met);
            let last = commands.iter().find(|command| {
                command.request.desired.as_ref().is_some_and(|desired| desired.contains_key(name))
            });
            let last = last.filter(|command| {
                let news_for_ms =
                    if command.status == CommandStatus::Confirmed { MINUTE_MS } else { DAY_MS };
                is_pending
                    || command
                        .finished_at
                        .is_some_and(|finished_ms| now_ms - finished_ms < news_for_ms)
            });
            Self {
                name: name.clone(),
                property: property.clone(),
                reported: shadow.reported.get(name).cloned(),
                pending: shadow.desired.get(name).filter(|_| is_pending).cloned(),
                last: last.map(|command| {
                    (command.status, command.error.as_ref().map(crate::format::value))
                }),
            }
        };
        Ok(model.properties.iter().filter(|(_, property)| property.writable).map(control).collect())
    }
}

#[server(prefix = "/ui", endpoint = "set-desired")]
pub async fn set_desired(
    device: String,
    property: String,
    #[server(default)] value: String,
) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let address: muster_model::DeviceAddress = device.parse()?;
    let model = platform.product(&actor, address.product_key()).await?;
    let value = match model.properties.get(&property).map(|property| property.kind) {
        Some(muster_model::thing::PropertyType::Json) => {
            crate::server::parse_json("the value", &value)?
        }
        _ => value.into(),
    };
    platform.patch_shadow(&actor, &address, patch(property, value)).await?;
    Ok(())
}

#[server(prefix = "/ui", endpoint = "withdraw-desired")]
pub async fn withdraw_desired(device: String, property: String) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    platform.patch_shadow(&actor, &device.parse()?, patch(property, Json::Null)).await?;
    Ok(())
}

#[cfg(feature = "ssr")]
fn patch(property: String, value: Json) -> muster_model::command::ShadowPatch {
    muster_model::command::ShadowPatch {
        desired: [(property, value)].into_iter().collect(),
        ..Default::default()
    }
}
