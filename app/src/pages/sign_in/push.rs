//! Turning push on for one browser. `public/push.js` works the buttons.

use leptos::prelude::*;
use muster_model::{Problem, notification::PushSubscription};

use crate::{error::AppError, served::Asked, server::signed_in};

#[server(prefix = "/ui", endpoint = "subscribe")]
async fn subscribe(endpoint: String, p256dh: String, auth: String) -> Result<(), AppError> {
    let (platform, actor) = signed_in()?;
    Ok(platform.subscribe(&actor, PushSubscription { endpoint, p256dh, auth }).await?)
}

#[server(prefix = "/ui", endpoint = "unsubscribe")]
async fn unsubscribe(endpoint: String) -> Result<(), AppError> {
    let (platform, actor) = signed_in()?;
    Ok(platform.unsubscribe(&actor, &endpoint).await?)
}

pub async fn part(Asked { platform, actor, .. }: Asked) -> Result<AnyView, Problem> {
    let (key, browsers) = (platform.push_key().await?, platform.subscribed_browsers(&actor).await?);
    let state = match browsers {
        0 => "None of your phones or browsers takes pushes.".into(),
        1 => "One of your phones or browsers takes pushes.".into(),
        count => format!("{count} of your phones or browsers take pushes."),
    };
    Ok(view! {
        <section id="push" class="card stack narrow needs-wasm">
            <h2>"Alerts on this device"</h2>
            <p class="muted">{state} " They come from rules that notify a push channel. On an iPhone, add Muster to the home screen first."</p>
            <div class="actions">
                <button type="button" class="primary" data-push=key>"Turn push on here"</button>
                {(browsers > 0).then(|| view! { <button type="button" data-push="">"Turn it off here"</button> })}
            </div>
            <output></output>
        </section>
    }
    .into_any())
}
