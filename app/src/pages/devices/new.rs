use leptos::prelude::*;

use super::{Credentials, CredentialsView, DeviceFields, DeviceForm, list_product_choices};
use crate::{
    components::{Empty, Field, PageHead, Post, PostForm, options, outcome, submit},
    error::AppError,
    format,
    live::{self, loaded, part},
    pages::device::{Summary, read_device},
};

#[server(prefix = "/ui", endpoint = "create-device")]
async fn create_device(
    product: String,
    name: String,
    #[server(default)] form: DeviceForm,
) -> Result<Credentials, AppError> {
    use muster_model::fleet::{DevicePatch, NewDevice};

    let (platform, actor) = crate::server::signed_in()?;
    let DevicePatch { label, tags, gateway, via, overrides, access_token, .. } =
        form.changes_to(&DeviceForm::default())?;
    let issued = platform
        .create_device(
            &actor,
            &product,
            NewDevice {
                name,
                label,
                tags,
                gateway,
                via: via.flatten(),
                overrides,
                access_token: access_token.flatten(),
            },
        )
        .await?;
    Ok(Credentials::show(issued, &platform.product(&actor, &product).await?)?)
}

#[component]
pub fn NewDevicePage() -> impl IntoView {
    let (action, chosen) = (Post::<CreateDevice>::new(), live::query("product"));
    let created = Memo::new(move |_| action.output());
    let form = move |products: Memo<Vec<(String, String)>>| {
        if products.get().is_empty() {
            return view! { <Empty title="A device needs a product">"First " <a href="/products/new">"describe one"</a> "."</Empty> }.into_any();
        }
        view! {
            <PostForm action class="card stack narrow">
                <Field label="Product">
                    <select name="product">{options(products.get(), &chosen.get())}</select>
                </Field>
                <Field label="Name" hint="Part of its topics, and never changes: letters, digits, underscores, hyphens, dots and colons.">
                    <input name="name" required autocapitalize="none" autocomplete="off" placeholder="dev-001" />
                </Field>
                <DeviceFields form=DeviceForm::default() />
                {outcome(action, "")}
                <div class="actions">{submit(action, "primary", "Create device")}</div>
            </PostForm>
        }
        .into_any()
    };
    let body = move || match created.get() {
        None => loaded(|| (), |()| list_product_choices(), form),
        Some(credentials) => {
            let (device, login) =
                (credentials.issued.device.clone(), credentials.issued.username.clone());
            view! {
                <section class="card stack">
                    <h2>{format!("{} is ready to connect", device.title())}</h2>
                    <CredentialsView credentials />
                    {loaded(move || login.clone(), read_device, first_report)}
                    <div class="actions">
                        <a class="button primary" href=format::device_path(&device.product_key, &device.name)>"Open the device"</a>
                        <button type="button" on:click=move |_| action.answer.set(None)>"Add another"</button>
                    </div>
                </section>
            }
            .into_any()
        }
    };
    view! {
        <PageHead title="New device" />
        {crate::viewer::only_for(muster_model::people::Role::Operator, body)}
    }
    .into_any()
}

fn first_report(summary: Memo<Summary>) -> impl IntoView {
    let news = part(summary, |summary| match &summary.last_refusal {
        _ if summary.has_reported => ("notice good", "Its first report has arrived.".into()),
        Some(refusal) => ("notice bad", format!("Its message was refused: {}", refusal.reason)),
        None if summary.device.last_seen.is_some() => {
            ("notice warn", "It has connected. Waiting for its first report…".into())
        }
        None => ("notice warn", "Waiting for its first report…".to_owned()),
    });
    view! { <p class=move || news.get().0 role="status">{move || news.get().1}</p> }
}
