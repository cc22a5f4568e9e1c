use axum::http::{HeaderName, StatusCode};
use muster_model::Problem;

pub type Outcome<T> = Result<T, Failure>;

/// Why a request was not answered as it asked.
#[derive(Debug, Clone)]
pub struct Failure(Box<Details>);

#[derive(Debug, Clone)]
pub struct Details {
    pub status: u16,
    pub message: String,
    pub step: Option<String>,
    /// For the log alone, since it may show data or addresses that the caller is not meant to have.
    pub cause: Option<String>,
    pub header: Option<(HeaderName, String)>,
}

impl std::ops::Deref for Failure {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl Failure {
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            status,
            message: message.into(),
            step: None,
            cause: None,
            header: None,
        }))
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, message)
    }

    pub fn internal(cause: impl Into<String>) -> Self {
        Self::new(500, "the endpoint failed: its request log says why").caused_by(cause)
    }

    pub fn caused_by(mut self, cause: impl Into<String>) -> Self {
        self.0.cause = Some(cause.into());
        self
    }

    pub fn with_header(mut self, name: HeaderName, value: impl ToString) -> Self {
        self.0.header = Some((name, value.to_string()));
        self
    }

    /// The innermost step stays.
    pub fn in_step(mut self, name: Option<String>) -> Self {
        self.0.step = self.0.step.or(name);
        self
    }

    pub fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    /// For those who built the endpoint.
    pub fn in_full(&self) -> String {
        match &self.cause {
            Some(cause) if self.message.ends_with("says why") => cause.clone(),
            Some(cause) => format!("{}: {cause}", self.message),
            None => self.message.clone(),
        }
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::new(problem.kind.http_status(), problem.message)
    }
}

/// Cuts at a character, and marks the cut.
pub fn shortened(text: &str, most_bytes: usize) -> String {
    match text.split_at(text.floor_char_boundary(most_bytes)) {
        (whole, "") => whole.into(),
        (start, _) => format!("{start}…"),
    }
}
