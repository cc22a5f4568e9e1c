//! Refused input, and mending the model so that it can be stored after all.

use leptos::prelude::*;
use muster_model::{Page, fleet::Rejection, people::Role, thing::PropertyType};

use super::records::listing;
use crate::{
    components::{Ago, Post, PostForm, Toggle, badge, hidden, outcome},
    error::AppError,
    format,
    pages::products::reprocess,
    viewer::has_role,
};

#[server(prefix = "/ui", endpoint = "refusals")]
async fn list_refusals(
    device: String,
    #[server(default)] cursor: String,
) -> Result<Page<Rejection>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let page = crate::server::page_of(cursor, super::records::ROWS);
    Ok(platform.rejections(&actor, &device.parse()?, &page).await?)
}

#[server(prefix = "/ui", endpoint = "add-property")]
async fn add_property(product: String, name: String, kind: PropertyType) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let known = platform.product(&actor, &product).await?.properties.get(&name).cloned();
    let property = known.unwrap_or(muster_model::thing::Property { kind, ..Default::default() });
    platform.put_property(&actor, &product, name, property).await?;
    Ok(())
}

pub fn tab(login: String) -> AnyView {
    let (add, may_manage) = (Post::<AddProperty>::new(), has_role(Role::Operator));
    let row = move |refusal: Rejection| {
        let is_cut = (refusal.payload.len() as u64) < refusal.payload_bytes;
        let cut = is_cut.then(|| {
            format!(
                "The start of {} bytes. The API has all of it, as rejection {}.",
                format::count(refusal.payload_bytes),
                refusal.id
            )
        });
        let offers = refusal.undeclared.into_iter().filter(|_| may_manage).map(|(name, kind)| {
            let (label, product) = (format!("Add {name} as {}", kind.name()), refusal.product_key.clone());
            view! {
                <PostForm action=add>
                    {[hidden("product", product), hidden("name", name), hidden("kind", kind.name())]}
                    <button type="submit" class="link">{label}</button>
                </PostForm>
            }
        });
        view! {
            <tr>
                <td class="short">{if refusal.partial { badge("warn", "Partly stored") } else { badge("bad", "Refused") }}</td>
                <td class="wide">
                    {refusal.reason}
                    <div class="actions">{offers.collect_view()}</div>
                    <Toggle summary="What was sent"><pre>{refusal.payload}</pre><small>{cut}</small></Toggle>
                </td>
                <td class="short muted"><Ago time_ms=refusal.received_at /></td>
            </tr>
        }
        .into_any()
    };
    let (product, name) = login.split_once('.').unwrap_or_default();
    let empty =
        ("Nothing has been refused", "Input that cannot be stored shows here, with the reason.");
    view! {
        {may_manage.then(|| reprocess::form(product.into(), name.into()))}
        {outcome(add, "Added to the product's model. Process the input again to store it.")}
        {listing(login.clone(), list_refusals, &["Outcome", "Reason", "When"], row, empty)}
    }
    .into_any()
}
