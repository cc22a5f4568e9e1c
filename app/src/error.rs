use leptos::server_fn::{
    codec::JsonEncoding,
    error::{FromServerFnError, ServerFnErrorErr},
};
use muster_model::Problem;
use serde::{Deserialize, Serialize};

/// A [`Problem`] on its way from a server function to the page.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AppError(pub Problem);

impl AppError {
    /// The message as a sentence.
    pub fn sentence(&self) -> String {
        crate::format::sentence(&self.0.message)
    }
}

impl From<Problem> for AppError {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl std::fmt::Display for AppError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromServerFnError for AppError {
    type Encoder = JsonEncoding;

    fn from_server_fn_error(error: ServerFnErrorErr) -> Self {
        Self(match error {
            ServerFnErrorErr::Args(cause)
            | ServerFnErrorErr::MissingArg(cause)
            | ServerFnErrorErr::Serialization(cause) => {
                Problem::invalid(format!("the form could not be read: {cause}"))
            }
            _ => Problem::unavailable("the server cannot be reached"),
        })
    }
}
