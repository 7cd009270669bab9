//! Sends mail through the server that `config.xml` names.

use anyhow::{Context, Result, anyhow};
use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use muster_config::MailConfig;
use std::time::Duration;

const SEND_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Mailer {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
}

impl Mailer {
    /// Checks the mail settings without connecting. Errors omit the server's URL, which may contain a password.
    pub fn new(MailConfig { server, from }: &MailConfig) -> Result<Mailer> {
        let transport = AsyncSmtpTransport::<Tokio1Executor>::from_url(server).map_err(|_| {
            anyhow!("<smtp_url> is not valid; write smtps://USER:PASSWORD@HOST, or smtp://HOST:587?tls=required")
        })?;
        let from = from.parse().map_err(|_| anyhow!("<mail_from> cannot be {from:?}; write an email address"))?;
        Ok(Mailer { transport: transport.build(), from })
    }

    pub async fn send(self, to: &str, subject: &str, text: String) -> Result<()> {
        let message = Message::builder().from(self.from).to(Mailbox::new(None, to.parse()?)).subject(subject);
        let sending = self.transport.send(message.header(ContentType::TEXT_PLAIN).body(text)?);
        tokio::time::timeout(SEND_TIMEOUT, sending).await.context("the mail server does not answer")??;
        Ok(())
    }
}
