//! Who is looking. It decides only what is shown: each use case checks the role again.

use leptos::prelude::*;
use muster_model::people::Role;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Viewer {
    pub name: String,
    pub role: Role,
}

pub fn provide() {
    let viewer = SharedValue::new(|| {
        #[cfg(feature = "ssr")]
        if let Ok((_, actor)) = crate::server::signed_in() {
            return Some(Viewer { name: actor.name, role: actor.role });
        }
        None::<Viewer>
    });
    if let Some(viewer) = viewer.into_inner() {
        provide_context(viewer);
    }
}

pub fn has_role(role: Role) -> bool {
    use_context::<Viewer>().is_some_and(|viewer| viewer.role >= role)
}

/// In place of a form that could only be refused, says why.
pub fn only_for(role: Role, form: impl IntoView + 'static) -> AnyView {
    if has_role(role) {
        return form.into_any();
    }
    let error = muster_model::ProblemKind::Forbidden
        .because(format!("this needs the {} role", role.name()))
        .into();
    view! { <crate::components::ProblemNotice error /> }.into_any()
}
