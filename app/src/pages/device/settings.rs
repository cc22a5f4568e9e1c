use leptos::prelude::*;
use leptos_router::hooks::use_navigate;

use super::Summary;
use crate::{
    components::{Confirm, on_success, outcome, submit},
    error::AppError,
    live::part,
    pages::devices::{Credentials, CredentialsView, DeviceFields, DeviceForm},
};

#[server(prefix = "/ui", endpoint = "edit-device")]
async fn edit_device(device: String, #[server(default)] form: DeviceForm) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let address = device.parse()?;
    let before = DeviceForm::from(&platform.device(&actor, &address).await?);
    platform.update_device(&actor, &address, form.changes_to(&before)?).await?;
    Ok(())
}

#[server(prefix = "/ui", endpoint = "disable-device")]
async fn disable_device(device: String, disabled: bool) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let patch = muster_model::fleet::DevicePatch { disabled: Some(disabled), ..Default::default() };
    platform.update_device(&actor, &device.parse()?, patch).await?;
    Ok(())
}

#[server(prefix = "/ui", endpoint = "rotate-credentials")]
async fn rotate_credentials(device: String) -> Result<Credentials, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let address: muster_model::DeviceAddress = device.parse()?;
    let model = platform.product(&actor, address.product_key()).await?;
    Ok(Credentials::show(platform.rotate_credentials(&actor, &address).await?, &model)?)
}

#[server(prefix = "/ui", endpoint = "delete-device")]
async fn delete_device(device: String) -> Result<String, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    platform.delete_device(&actor, &device.parse()?).await?;
    Ok(crate::server::continue_at("/devices".into()))
}

pub fn tab(login: String, summary: Memo<Summary>) -> AnyView {
    let (edit, disable) = (ServerAction::<EditDevice>::new(), ServerAction::<DisableDevice>::new());
    let (rotate, delete) =
        (ServerAction::<RotateCredentials>::new(), ServerAction::<DeleteDevice>::new());
    let navigate = use_navigate();
    on_success(delete, move |path| navigate(&path, Default::default()));
    let (form, is_disabled) = (
        summary.with(|summary| DeviceForm::from(&summary.device)),
        part(summary, |summary| summary.device.disabled),
    );
    let question = format!("Delete {login}?");
    let login = StoredValue::new(login);
    let target = move || view! { <input type="hidden" name="device" value=login.get_value() /> };
    let new_credentials = move || {
        rotate
            .value()
            .get()
            .and_then(Result::ok)
            .map(|credentials| view! { <CredentialsView credentials /> })
    };
    view! {
        <ActionForm action=edit attr:class="card stack narrow">
            {target()}
            <DeviceFields form />
            {outcome(edit, "Saved.")}
            <div class="actions">{submit(edit, "primary", "Save")}</div>
        </ActionForm>
        <section class="card stack narrow">
            <h2>"Access"</h2>
            <p class="muted">"A disabled device is disconnected and cannot connect. Its data stays."</p>
            <div class="actions">
                <ActionForm action=disable>
                    {target()}
                    <input type="hidden" name="disabled" value=move || (!is_disabled.get()).to_string() />
                    {move || submit(disable, "", if is_disabled.get() { "Enable" } else { "Disable" })}
                </ActionForm>
                <Confirm id="rotate" label="New credentials" question="Replace the credentials?" consequence="The device is disconnected, and cannot connect until it has the new ones.">
                    <ActionForm action=rotate>{target()}{submit(rotate, "danger", "Replace")}</ActionForm>
                </Confirm>
                <Confirm id="delete" label="Delete" question consequence="Its history, shadow, events and commands go with it. This cannot be undone.">
                    <ActionForm action=delete>{target()}{submit(delete, "danger", "Delete device")}</ActionForm>
                </Confirm>
            </div>
            {outcome(disable, "")}
            {outcome(rotate, "")}
            {outcome(delete, "")}
            {new_credentials}
        </section>
    }
    .into_any()
}
