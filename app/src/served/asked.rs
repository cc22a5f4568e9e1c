//! Which page is asked for, and with what.

use std::{collections::BTreeMap, str::FromStr, sync::Arc};

use jiff::tz::TimeZone;
use leptos::{prelude::*, reactive::computed::ScopedFuture};
use muster_model::{Problem, excerpt};
use muster_platform::{Actor, Platform, named_zone};
use serde::de::DeserializeOwned;

use crate::{
    clock,
    error::AppError,
    pages::{
        alerts, firmware, history_import, integrations, mappings, rules, sign_in, simulations,
    },
    server::{Visit, given, read_query, signed_in},
};

/// A form as its server function takes it.
pub type Typed = BTreeMap<String, String>;

/// A form's or a query's. One that is absent reads as empty.
#[derive(Clone, Default)]
pub struct Fields(pub Typed);

pub struct Asked {
    pub platform: Arc<Platform>,
    pub actor: Actor,
    pub path: String,
    pub fields: Fields,
    /// The browser's, once it is known.
    pub zone: TimeZone,
}

pub async fn render(path: String, query: &str, zone: &str) -> Result<(String, String), AppError> {
    let (fields, zone) =
        (Fields(read_query("the address", query)?), named_zone(zone).unwrap_or(TimeZone::UTC));
    let rendering = async {
        clock::provide_in(zone.clone(), Visit::current()?.platform.clock.now_ms());
        let (title, view) = choose(path, fields, zone).await?;
        Ok((title, view.to_html()))
    };
    let owner = Owner::new();
    owner.with(|| ScopedFuture::new(rendering)).await
}

async fn choose(
    path: String,
    fields: Fields,
    zone: TimeZone,
) -> Result<(String, AnyView), Problem> {
    if path == "/reset" {
        return sign_in::reset::page(&fields).await;
    }
    let (platform, actor) = signed_in()?;
    let asked = Asked { platform, actor, path: path.clone(), fields, zone };
    let missing = || Problem::not_found("page", &path);
    let id = |text: &str| text.parse::<i64>().map_err(|_| missing());
    match Vec::from_iter(path.split('/').filter(|part| !part.is_empty()))[..] {
        ["alerts"] => alerts::inbox::page(asked).await,
        ["alerts", "rules"] => rules::list::page(asked).await,
        ["alerts", "rules", "new"] => rules::editor::page(asked, None).await,
        ["alerts", "rules", rule] => rules::editor::page(asked, Some(id(rule)?)).await,
        ["alerts", "silences"] => alerts::silences::page(asked).await,
        ["alerts", "channels"] => alerts::channels::page(asked).await,
        ["alerts", "deliveries"] => alerts::deliveries::page(asked).await,
        ["alerts", alert] => alerts::one::page(asked, id(alert)?).await,
        ["simulations"] => simulations::list(asked).await,
        ["simulations", "new"] => simulations::new::page(asked).await,
        ["simulations", run] => simulations::one::page(asked, run).await,
        ["simulations", run, "story"] => simulations::story::page(asked, run).await,
        ["integrations", ref rest @ ..] => Box::pin(integrations::page(asked, rest)).await,
        ["firmware", ref rest @ ..] => Box::pin(firmware::page(asked, rest)).await,
        ["history-imports", "new"] => history_import::new(asked).await,
        ["history-imports", import] => history_import::one(&asked, id(import)?),
        ["mappings"] => mappings::list(asked).await,
        ["mappings", mapping] => Box::pin(mappings::editor::page(asked, id(mapping)?)).await,
        ["parts", "updates"] => Ok((String::new(), firmware::updates::of_device(asked).await?)),
        ["parts", "stopped-rollouts"] => Ok((String::new(), firmware::stopped(&asked).await?)),
        ["parts", "active-alerts"] => Ok((String::new(), alerts::inbox::active(asked).await?)),
        ["parts", "push"] => Ok((String::new(), sign_in::push::part(asked).await?)),
        _ => Err(missing()),
    }
}

impl Fields {
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        !self.get(name).is_empty()
    }

    pub fn set(&mut self, name: impl Into<String>, value: impl ToString) {
        self.0.insert(name.into(), value.to_string());
    }

    pub fn text(&self, name: &str) -> Option<String> {
        given(self.get(name).into())
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>, Problem> {
        let refuse = |text: &str| Problem::invalid(format!("{name} cannot be {}", excerpt(text)));
        self.text(name).map(|text| text.parse().map_err(|_| refuse(&text))).transpose()
    }

    /// An enum's variant, by its name in the API.
    pub fn choice<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Problem> {
        let read = |text: String| serde_json::from_value(text.into());
        self.text(name)
            .map(read)
            .transpose()
            .map_err(|cause| Problem::invalid(format!("{name}: {cause}")))
    }

    /// The numbers in names such as `notify.3` or `if.3.what`, in order.
    pub fn numbered(&self, prefix: &str) -> Vec<i64> {
        let number = |name: &String| {
            name.strip_prefix(prefix)?.strip_prefix('.')?.split('.').next()?.parse().ok()
        };
        std::collections::BTreeSet::from_iter(self.0.keys().filter_map(number))
            .into_iter()
            .collect()
    }
}
