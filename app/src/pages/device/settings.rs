use leptos::prelude::*;
use muster_model::filter::Group;

use super::Summary;
use crate::{
    components::{Confirm, Field, Post, PostForm, follow_answer, group_boxes, outcome, submit},
    error::AppError,
    live::{loaded, part},
    pages::{
        devices::{Credentials, CredentialsView, DeviceFields, DeviceForm},
        groups::list_groups,
    },
};

#[server(prefix = "/ui", endpoint = "edit-device")]
async fn edit_device(device: String, #[server(default)] form: DeviceForm) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    actor.require(muster_model::people::Role::Operator)?;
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

#[server(prefix = "/ui", endpoint = "set-groups")]
async fn set_groups(device: String, #[server(default)] groups: Vec<i64>) -> Result<(), AppError> {
    let ((platform, actor), address) = (crate::server::signed_in()?, device.parse()?);
    actor.require(muster_model::people::Role::Operator)?;
    let former = platform.groups(&actor, Some(&address)).await?;
    for group in former.iter().map(|group| &group.id).chain(&groups) {
        platform.set_member(&actor, *group, &address, groups.contains(group)).await?;
    }
    Ok(())
}

#[server(prefix = "/ui", endpoint = "rotate-credentials")]
async fn rotate_credentials(
    device: String,
    #[server(default)] is_replacement: bool,
    #[server(default)] note: String,
) -> Result<Credentials, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let address: muster_model::DeviceAddress = device.parse()?;
    let model = platform.product(&actor, address.product_key()).await?;
    let issued = match is_replacement {
        true => {
            platform
                .replace_hardware(&actor, &address, muster_model::fleet::Replacement { note })
                .await?
        }
        false => platform.rotate_credentials(&actor, &address).await?,
    };
    Ok(Credentials::show(issued, &model)?)
}

#[server(prefix = "/ui", endpoint = "delete-device")]
async fn delete_device(device: String) -> Result<String, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    platform.delete_device(&actor, &device.parse()?).await?;
    Ok(crate::server::continue_at("/devices".into()))
}

pub fn tab(login: String, summary: Memo<Summary>) -> AnyView {
    let (edit, disable) = (Post::<EditDevice>::new(), Post::<DisableDevice>::new());
    let (rotate, delete) = (Post::<RotateCredentials>::new(), Post::<DeleteDevice>::new());
    follow_answer(delete);
    let (form, is_disabled) = (
        summary.with(|summary| DeviceForm::from(&summary.device)),
        part(summary, |summary| summary.device.disabled),
    );
    let question = format!("Delete {login}?");
    let login = StoredValue::new(login);
    let target = move || view! { <input type="hidden" name="device" value=login.get_value() /> };
    let new_credentials =
        move || rotate.output().map(|credentials| view! { <CredentialsView credentials /> });
    let joined =
        part(summary, |summary| Vec::from_iter(summary.groups.iter().map(|group| group.id)));
    let groups = move |all: Memo<Vec<Group>>| {
        let action = Post::<SetGroups>::new();
        view! {
            <PostForm action class="card stack narrow">
                <h2>"Groups"</h2>
                {target()}
                {group_boxes(all, joined)}
                {outcome(action, "The groups are saved.")}
                <div class="actions" hidden=move || all.with(Vec::is_empty)>{submit(action, "", "Save groups")}</div>
            </PostForm>
        }
    };
    view! {
        <PostForm action=edit class="card stack narrow">
            {target()}
            <DeviceFields form />
            {outcome(edit, "Saved.")}
            <div class="actions">{submit(edit, "primary", "Save")}</div>
        </PostForm>
        {loaded(|| (), |()| list_groups(), groups)}
        <section class="card stack narrow">
            <h2>"Access"</h2>
            <p class="muted">"A disabled device is disconnected and cannot connect. Its data stays."</p>
            <div class="actions">
                <PostForm action=disable>
                    {target()}
                    <input type="hidden" name="disabled" value=move || (!is_disabled.get()).to_string() />
                    {move || submit(disable, "", if is_disabled.get() { "Enable" } else { "Disable" })}
                </PostForm>
                <Confirm id="rotate" label="New credentials" question="Replace the credentials?" consequence="The device is disconnected, and cannot connect until it has the new ones.">
                    <PostForm action=rotate>{target()}{submit(rotate, "danger", "Replace")}</PostForm>
                </Confirm>
                <Confirm id="replace" label="Replace hardware" question="Replace the hardware?" consequence="The name, history and desired values stay. The old unit is locked out, and the new one gets new credentials.">
                    <PostForm action=rotate class="stack whole">
                        {target()}
                        <input type="hidden" name="is_replacement" value="true" />
                        <Field label="Note" hint="Such as the new serial number. It is kept as an event."><input name="note" autocomplete="off" /></Field>
                        {submit(rotate, "danger", "Lock out the old unit")}
                    </PostForm>
                </Confirm>
                <Confirm id="delete" label="Delete" question consequence="Its history, shadow, events and commands go with it. This cannot be undone.">
                    <PostForm action=delete>{target()}{submit(delete, "danger", "Delete device")}</PostForm>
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
