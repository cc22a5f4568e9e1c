//! The published images, and the form that adds one.

use leptos::prelude::*;
use muster_model::{
    Problem,
    firmware::{Firmware, FirmwareQuery, NewFirmware},
    limits,
    people::Role,
};

use super::{framed, may_manage};
use crate::{
    components::{Ago, Confirm, Empty, Field, Table, badge, hidden, link, options},
    error::AppError,
    format,
    served::{Asked, Fields, Typed, form, pager},
    server::{all_products, page_of, signed_in},
};

/// Answers with where the browser is to send the file.
#[server(prefix = "/ui", endpoint = "served/check-image")]
async fn check_image(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let ((platform, actor), fields) = (signed_in()?, Fields(typed));
    let (product, version) = (fields.get("product").into(), fields.get("version").into());
    let new = NewFirmware {
        product,
        version,
        notes: fields.text("notes"),
        signature: fields.text("signature"),
        sha256: None,
    };
    platform.check_upload(&actor, new, fields.parsed("size")?).await?;
    let kept = ["product", "version", "notes", "signature"]
        .map(|name| (name, fields.get(name).to_owned()));
    Ok(format!("/ui/upload-image?{}", format::query(&kept)))
}

#[server(prefix = "/ui", endpoint = "served/delete-image")]
async fn delete_image(id: i64) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    platform.delete_firmware(&actor, id).await?;
    Ok(String::new())
}

fn buttons(image: &Firmware) -> AnyView {
    let (id, question) = (image.id, format!("Delete {} {}?", image.product_key, image.version));
    let consequence = "No device can be rolled back to it any more. If a device has been offered it, its version can be published again only with the same bytes.";
    let content = view! {
        {hidden("id", id)}
        {link("button", format!("/firmware/rollouts/new?image={id}"), "Roll out".into())}
        <Confirm id=format!("deleting-{id}") label="Delete" question consequence><button type="submit" class="danger">"Delete image"</button></Confirm>
    };
    form(format!("delete-{id}"), "delete-image", "actions", content)
}

pub async fn list(asked: Asked) -> Result<(String, AnyView), Problem> {
    let Asked { platform, actor, fields, .. } = &asked;
    let images = platform
        .firmware_list(actor, &FirmwareQuery::default(), &page_of(fields.get("cursor").into(), 50))
        .await?;
    let row = |image: Firmware| {
        let buttons = may_manage(&asked).then(|| buttons(&image));
        let Firmware {
            id,
            product_key,
            version,
            notes,
            size,
            sha256,
            signature,
            created_at,
            created_by,
        } = image;
        view! {
            <tr id=format!("image-{id}")>
                <td>
                    <strong>{format!("{product_key} {version}")}</strong>
                    <small class="below notes">{notes}</small>
                    <details><summary>"SHA-256"</summary><code class="hash">{sha256}</code></details>
                </td>
                <td class="short">{if signature.is_some() { badge("good", "Signed") } else { badge("idle", "Not signed") }}</td>
                <td class="short number">{format::bytes(size)}</td>
                <td class="short muted"><Ago time_ms=created_at /> " by " {created_by}</td>
                <td class="short">{buttons}</td>
            </tr>
        }
    };
    let rows = match images.items.into_iter().map(row).collect_view() {
        none if none.is_empty() => view! { <Empty title="No images yet">"Upload the version that devices run now as well as the new one, so that a rollout can be undone."</Empty> }.into_any(),
        rows => view! { <Table columns=&["Image", "Signature", "Size", "Published", "Actions"]>{rows}</Table> }.into_any(),
    };
    Ok(framed(&asked, (view! { <div class="card flush">{rows}</div> }, pager(&asked, images.next))))
}

pub async fn new(Asked { platform, actor, .. }: Asked) -> Result<(String, AnyView), Problem> {
    actor.require(Role::Operator)?;
    let products = all_products(&platform, &actor).await?.into_iter();
    let products = Vec::from_iter(products.map(|model| {
        (model.key.clone(), if model.name.is_empty() { model.key } else { model.name })
    }));
    let content = match products.is_empty() {
        true => view! { <div class="card"><Empty title="An image needs a product">"First " <a href="/products/new">"describe one"</a> "."</Empty></div> }.into_any(),
        false => {
            let fields = view! {
                <Field label="Product"><select name="product">{options(products, "")}</select></Field>
                <Field label="Image" hint="Any file of up to 4 GiB. Once it is published, it never changes."><input type="file" required /></Field>
                <Field label="Version" hint="Exactly as a device will report it once it runs this image."><input name="version" required maxlength=limits::NAME_CHARS autocomplete="off" /></Field>
                <Field label="Notes"><textarea name="notes" rows="3" maxlength=limits::NOTE_CHARS></textarea></Field>
                <Field label="Signature" hint="Optional: what “muster firmware sign” prints for this file, product and version."><input name="signature" autocomplete="off" spellcheck="false" /></Field>
                <div class="actions"><button type="submit" class="primary">"Publish"</button><a class="button" href="/firmware/images">"Cancel"</a></div>
            };
            form("upload", "check-image", "card stack narrow needs-wasm", fields)
        }
    };
    let page = view! {
        <div class="page-head"><h1>"Upload an image"</h1></div>
        <noscript><p class="notice warn">"Uploading needs JavaScript here. The API can do it too."</p></noscript>
        {content}
    };
    Ok(("Upload an image".into(), page.into_any()))
}
