//! Who is looking. It decides only what is shown: each use case checks the role again.

use leptos::prelude::*;
use muster_model::people::Role;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Viewer {
    pub name: String,
    /// `None` for someone who is not signed in.
    pub role: Option<Role>,
    pub is_limited: bool,
    pub is_server_admin: bool,
    /// Its name, unless it is the first.
    pub tenant: Option<String>,
    /// When the server gives another, the page is out of date as a whole.
    pub stamp: String,
}

pub fn provide() {
    let viewer = SharedValue::new(|| {
        #[cfg(feature = "ssr")]
        if let Ok(visit) = crate::server::Visit::current() {
            return visit.viewer();
        }
        Viewer::default()
    });
    provide_context(viewer.into_inner());
}

pub fn current() -> Viewer {
    use_context().unwrap_or_default()
}

/// Someone who is limited to groups manages nothing, whatever their role.
pub fn has_role(role: Role) -> bool {
    let viewer = current();
    viewer.role >= Some(role) && (role == Role::Viewer || !viewer.is_limited)
}

pub fn may_command() -> bool {
    current().role >= Some(Role::Operator)
}

/// In place of a form that could only be refused, says why.
pub fn only_for(role: Role, form: impl IntoView + 'static) -> AnyView {
    if has_role(role) {
        return form.into_any();
    }
    let error = muster_model::ProblemKind::Forbidden
        .because(format!("this needs the {} role, for the whole fleet", role.name()))
        .into();
    view! { <crate::components::ProblemNotice error /> }.into_any()
}
