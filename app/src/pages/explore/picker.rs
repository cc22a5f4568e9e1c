//! Finding devices, and choosing their properties.

use leptos::prelude::*;
use leptos_router::components::Form;

use super::View;
use crate::{
    components::{hidden, links},
    error::AppError,
    live::{self, loaded},
};

/// A device's title, and each property that can be drawn by its series and label.
type Offer = (String, Vec<(String, String)>);

#[server(prefix = "/ui", endpoint = "explore-choices")]
async fn list_offers(#[server(default)] search: String) -> Result<Vec<Offer>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let filter = muster_model::filter::DeviceFilter { search: Some(search), ..Default::default() };
    let mut offers = Vec::new();
    for device in
        platform.devices(&actor, &filter, &muster_model::PageQuery::first(10)).await?.items
    {
        let model = platform.product(&actor, &device.product_key).await?;
        let drawable = model.properties.iter().filter(|(_, property)| property.kind.is_rolled_up());
        let series = drawable.map(|(name, property)| {
            (format!("{}/{name}", device.login()), crate::format::property_label(name, property))
        });
        offers.push((device.title().to_owned(), Vec::from_iter(series)));
    }
    offers.retain(|(_, series)| !series.is_empty());
    Ok(offers)
}

pub fn section(view: Memo<View>) -> AnyView {
    let find = live::query("find");
    let offer = move |(title, series): Offer| {
        let view = view.get();
        let choice = |(key, label): (String, String)| {
            let href = format!(
                "{}&{}",
                view.clone().toggling(&key),
                crate::format::query(&[("find", find.get())])
            );
            (href, label, view.series.split(',').any(|held| held == key))
        };
        view! { <li><strong>{title.clone()}</strong>{links("chips", &title, series.into_iter().map(choice).collect())}</li> }
    };
    let body = move |offers: Memo<Vec<Offer>>| {
        move || match offers.get() {
            offers if offers.is_empty() => {
                view! { <p class="muted">"No device with something to draw matches."</p> }
                    .into_any()
            }
            offers => view! { <ul>{offers.into_iter().map(offer).collect_view()}</ul> }.into_any(),
        }
    };
    let kept = move || {
        let View { series, range, from, to } = view.get();
        [hidden("series", series), hidden("range", range), hidden("from", from), hidden("to", to)]
    };
    view! {
        <section class="card stack picker" aria-label="Add to the view">
            <Form action="/explore" noscroll=true attr:class="filters" attr:role="search">
                {kept}
                <input type="search" name="find" aria-label="Find a device" placeholder="Find a device" value=find />
                <button type="submit">"Find"</button>
            </Form>
            {loaded(move || find.get(), list_offers, body)}
        </section>
    }
    .into_any()
}
