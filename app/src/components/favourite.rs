use leptos::prelude::*;

use super::{Icon, Post, PostForm, Symbol, hidden, outcome};
use crate::error::AppError;

#[server(prefix = "/ui", endpoint = "set-favourite")]
async fn set_favourite(device: String, favourite: bool) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.set_favourite(&actor, &device.parse()?, favourite).await?)
}

pub fn star(login: String, is_favourite: Memo<bool>) -> AnyView {
    let action = Post::<SetFavourite>::new();
    view! {
        <PostForm action>
            {hidden("device", login)}
            {move || hidden("favourite", !is_favourite.get())}
            <button type="submit" class="star" aria-label="Favourite" title="Favourite" aria-pressed=move || is_favourite.get().to_string()>
                <Icon symbol=Symbol::Star />
            </button>
        </PostForm>
        {outcome(action, "")}
    }
    .into_any()
}
