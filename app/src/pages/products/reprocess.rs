use leptos::prelude::*;
use muster_model::fleet::Reprocessed;

use crate::{
    components::{Post, PostForm, hidden, outcome, submit},
    error::AppError,
    format,
};

#[server(prefix = "/ui", endpoint = "reprocess")]
async fn reprocess(
    product: String,
    #[server(default)] name: String,
) -> Result<Reprocessed, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.reprocess(&actor, &product, crate::server::given(name).as_deref()).await?)
}

/// With no name it is for all of the product's devices.
pub fn form(product: String, name: String) -> AnyView {
    let action = Post::<Reprocess>::new();
    let result = move || {
        let Reprocessed { recovered, unchanged } = action.output()?;
        let [recovered, unchanged] = [recovered, unchanged].map(format::count);
        Some(
            view! { <p class="notice good" role="status">{format!("Messages stored at their original times: {recovered}. With nothing more to store: {unchanged}.")}</p> },
        )
    };
    view! {
        <PostForm action class="actions">
            {[hidden("product", product), hidden("name", name)]}
            {submit(action, "", "Process refused input again")}
            <small>"After correcting the model. Nothing is stored twice."</small>
        </PostForm>
        {outcome(action, "")}
        {result}
    }
    .into_any()
}
