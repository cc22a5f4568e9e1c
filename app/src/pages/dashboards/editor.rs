//! Renaming or deleting a dashboard, and the one way in which its pages change it.

use leptos::prelude::*;

use super::{board::Board, widget_form};
use crate::{
    components::{Confirm, Field, Post, PostForm, failure, follow_answer, hidden, outcome, submit},
    error::AppError,
};

#[cfg(feature = "ssr")]
pub async fn edit(
    id: i64,
    change: impl FnOnce(&mut muster_model::dashboard::Dashboard) -> Result<(), muster_model::Problem>,
) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    actor.require(muster_model::people::Role::Operator)?;
    let before = platform.dashboard(&actor, id).await?;
    let mut after = before.clone();
    change(&mut after)?;
    platform.replace_dashboard(&actor, after, Some(&before)).await?;
    Ok(())
}

#[server(prefix = "/ui", endpoint = "rename-dashboard")]
async fn rename_dashboard(id: i64, name: String) -> Result<(), AppError> {
    edit(id, |dashboard| {
        dashboard.name = name;
        Ok(())
    })
    .await
}

#[server(prefix = "/ui", endpoint = "delete-dashboard")]
async fn delete_dashboard(id: i64) -> Result<String, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    platform.delete_dashboard(&actor, id).await?;
    Ok(crate::server::continue_at("/dashboards".into()))
}

pub fn section(id: i64, board: Memo<Board>) -> AnyView {
    let (rename, delete) = (Post::<RenameDashboard>::new(), Post::<DeleteDashboard>::new());
    follow_answer(delete);
    let Board { name, is_for_product, .. } = board.get();
    let question = format!("Delete the dashboard {name}?");
    view! {
        {widget_form::for_new(id, is_for_product)}
        <section class="card stack narrow">
            <PostForm action=rename class="row">
                {hidden("id", id)}
                <Field label="Dashboard name"><input name="name" required value=name /></Field>
                {submit(rename, "", "Rename")}
            </PostForm>
            <div class="actions">
                <Confirm id="delete" label="Delete dashboard" question consequence="Its links stop working. Its devices are not touched.">
                    <PostForm action=delete>{hidden("id", id)}{submit(delete, "danger", "Delete")}</PostForm>
                </Confirm>
            </div>
            {[outcome(rename, ""), failure(delete)]}
        </section>
    }
    .into_any()
}
