use leptos::prelude::*;
use muster_model::{
    Page,
    system::{Retried, SetAsidePoint},
};

use crate::{
    components::{Ago, Confirm, Pager, Post, PostForm, Table, Toggle, outcome, submit},
    error::AppError,
    format,
    live::{self, loaded, part},
};

#[server(prefix = "/ui", endpoint = "set-aside")]
async fn list_set_aside(
    #[server(default)] cursor: String,
) -> Result<Page<SetAsidePoint>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.set_aside(&actor, &crate::server::page_of(cursor, 20)).await?)
}

#[server(prefix = "/ui", endpoint = "retry-set-aside")]
async fn retry_set_aside() -> Result<Retried, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.retry_set_aside(&actor).await?)
}

#[server(prefix = "/ui", endpoint = "discard-set-aside")]
async fn discard_set_aside() -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.discard_set_aside(&actor).await?)
}

pub fn section() -> AnyView {
    let cursor = live::query("cursor");
    let body = |page: Memo<Page<SetAsidePoint>>| {
        let (retry, discard) = (Post::<RetrySetAside>::new(), Post::<DiscardSetAside>::new());
        let retried = move || {
            let Retried { stored, refused } = retry.output()?;
            Some(
                view! { <p class="notice warn" role="status">{format!("{} stored, {} refused again.", format::count(stored), format::count(refused))}</p> },
            )
        };
        view! {
            <div class="section-head">
                <h2>"Points set aside"</h2>
                <PostForm action=retry>{submit(retry, "primary", "Try again")}</PostForm>
                <Confirm id="discard" label="Discard" question="Discard every point that is set aside?" consequence="They will never be in history.">
                    <PostForm action=discard>{submit(discard, "danger", "Discard points")}</PostForm>
                </Confirm>
            </div>
            <p class="muted">"InfluxDB refused these, so history lacks them. Mend the cause there, then try again."</p>
            {retried}
            {outcome(retry, "")}
            {outcome(discard, "")}
            <div class="card flush">
                <Table columns=&["Device", "Reason", "Measured"]>{move || page.get().items.into_iter().map(row).collect_view()}</Table>
            </div>
            <Pager next=part(page, |page| page.next.clone()) />
        }
    };
    loaded(move || cursor.get(), list_set_aside, body)
}

fn row(
    SetAsidePoint { product_key, device_id, timestamp, line, reason, .. }: SetAsidePoint,
) -> AnyView {
    let href = format::device_path(&product_key, &device_id);
    view! {
        <tr>
            <td class="short"><a href=href>{device_id}</a></td>
            <td class="wide">{reason} <Toggle summary="The point"><pre>{line}</pre></Toggle></td>
            <td class="short muted"><Ago time_ms=timestamp /></td>
        </tr>
    }
    .into_any()
}
