use std::sync::Arc;

use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};
use muster_model::{Problem, ProblemKind, limits};
use tokio::sync::Semaphore;

use crate::Result;

/// Each hash takes 19 MiB and a core, so a flood of logins must not run them all at once.
const AT_ONCE: usize = 2;
const WAITING: usize = 64;

pub struct Passwords {
    admitted: Semaphore,
    running: Arc<Semaphore>,
}

impl Default for Passwords {
    fn default() -> Self {
        Self { admitted: Semaphore::new(WAITING), running: Arc::new(Semaphore::new(AT_ONCE)) }
    }
}

impl Passwords {
    pub async fn hash(&self, password: String) -> Result<String> {
        let (least, most) = (limits::SHORTEST_PASSWORD_CHARS, limits::LONGEST_PASSWORD_CHARS);
        if !(least..=most).contains(&password.chars().count()) {
            return Err(Problem::invalid(format!("a password needs {least} to {most} characters")));
        }
        let hash = self
            .run(move || {
                Argon2::default().hash_password(password.as_bytes()).map(|hash| hash.to_string())
            })
            .await?;
        hash.map_err(|cause| {
            Problem::unavailable(format!("the password could not be hashed: {cause}"))
        })
    }

    /// With no stored hash it takes as long and says no, so that timing does not tell who exists.
    pub async fn verify(&self, password: String, stored: Option<String>) -> Result<bool> {
        self.run(move || match stored.as_deref().map(PasswordHash::new) {
            Some(Ok(stored)) => {
                Argon2::default().verify_password(password.as_bytes(), &stored).is_ok()
            }
            _ => {
                std::hint::black_box(Argon2::default().hash_password(password.as_bytes()).is_ok());
                false
            }
        })
        .await
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let busy =
            || ProblemKind::TooMany.because("too many sign-ins at once: try again in a moment");
        let _admitted = self.admitted.try_acquire().map_err(|_| busy())?;
        let running = self.running.clone().acquire_owned().await.map_err(|_| busy())?;
        tokio::task::spawn_blocking(move || (work(), running).0).await.map_err(|_| busy())
    }
}
