use lettre::{
    Address, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{Mailbox, header::ContentType},
};
use muster_model::{Problem, excerpt};

use super::{Failure, compose::one_line, dispatch::Letter};
use crate::Result;

/// The server's SMTP relay, which all tenants share.
#[derive(Clone)]
pub struct Mailer {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
}

pub fn check_address(text: &str) -> Result<()> {
    let refuse = |_| Problem::invalid(format!("{} is not a mail address", excerpt(text)));
    text.parse::<Address>().map(drop).map_err(refuse)
}

impl Mailer {
    /// An error does not repeat the URL, which may hold a password.
    pub fn new(url: &str, from: &str) -> Result<Self, &'static str> {
        let builder = AsyncSmtpTransport::<Tokio1Executor>::from_url(url)
            .map_err(|_| "--smtp-url must be like smtps://USER:PASSWORD@HOST, or smtp://HOST:587?tls=required")?;
        let from = from.parse().map_err(
            |_| "--mail-from must be like muster@example.org, or Muster <muster@example.org>",
        )?;
        Ok(Self { transport: builder.build(), from })
    }

    pub(super) async fn send(&self, letter: &Letter<'_>) -> Result<(), Failure> {
        let mail = Message::builder()
            .from(self.from.clone())
            .to(letter.to.parse::<Address>().map_err(Failure::for_good)?.into())
            .message_id(Some(format!("<{}@{}>", letter.id, self.from.email.domain())))
            .subject(one_line(&letter.message.subject))
            .header(ContentType::TEXT_PLAIN)
            .body(format!("{}\n\n{}\n", letter.message.text, letter.link));
        self.transport.send(mail.map_err(Failure::for_good)?).await.map(drop).map_err(|error| {
            // A refused login, which is 53x, can be put right without losing the mail.
            let is_final = error.status().is_some_and(|code| u16::from(code) >= 550);
            Failure { cause: format!("the mail server: {error}"), is_final }
        })
    }
}
