use std::fmt;

use serde::{Deserialize, Serialize};

/// The one error that use cases return. Its message names the cause and is fit to show.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub kind: ProblemKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    Invalid,
    Unauthenticated,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Conflict,
    TooLarge,
    TooMany,
    Unavailable,
}

impl ProblemKind {
    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem { kind: self, message: message.into() }
    }

    pub fn http_status(self) -> u16 {
        match self {
            Self::Invalid => 400,
            Self::Unauthenticated => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::Conflict => 409,
            Self::TooLarge => 413,
            Self::TooMany => 429,
            Self::Unavailable => 503,
        }
    }
}

impl Problem {
    pub fn invalid(message: impl Into<String>) -> Self {
        ProblemKind::Invalid.because(message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        ProblemKind::Conflict.because(message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        ProblemKind::Unavailable.because(message)
    }

    pub fn not_found(what: &str, name: impl fmt::Display) -> Self {
        let name = crate::excerpt(&name.to_string());
        ProblemKind::NotFound.because(format!("there is no {what} {name}"))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}
