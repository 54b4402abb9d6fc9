//! The connection to the mail server that `mail.smtp_url` names. Not lettre's `SmtpTransport`, which does not say at
//! which step a mail was refused, and has no way back from a STARTTLS that failed.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use lettre::Message;
use lettre::transport::smtp::Error as SmtpError;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{Certificate, SmtpConnection, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{ClientId, Extension, MailBodyParameter, MailParameter};
use percent_encoding::percent_decode_str;

use super::mail_message::in_ascii;
use crate::config::{Config, system_roots};

const TIMEOUT: Duration = Duration::from_secs(20);
/// Permanent in form, but about our login or the relay's TLS, which the operator can mend.
const ABOUT_US: [&str; 3] = ["530", "535", "538"];

#[derive(Clone, Copy, PartialEq)]
enum Security {
    Wrapped,
    Required,
    Opportunistic,
    None,
}

pub enum NotSent {
    /// The relay will never take this mail for this recipient.
    Refused(anyhow::Error),
    TryAgain(anyhow::Error),
}

pub struct Relay {
    host: String,
    port: u16,
    security: Security,
    tls: TlsParameters,
    hello_name: ClientId,
    login: Option<Credentials>,
}

/// `None` if mail is not set up.
pub fn from_config(config: &Config) -> Result<Option<Relay>> {
    let Some(url) = &config.mail.smtp_url else { return Ok(None) };
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let has_login = !url.username().is_empty();
    let (security, default_port) = match (url.scheme(), url.query()) {
        ("smtps", _) => (Security::Wrapped, 465),
        (_, Some("tls=none")) => (Security::None, 25),
        (_, Some("tls=required")) => (Security::Required, 587),
        // A password does not travel in the clear unless the operator says so.
        (_, None) if has_login => (Security::Required, 587),
        _ => (Security::Opportunistic, 25),
    };
    // Where plain text would do, TLS with an unchecked certificate is the better of the two.
    let is_unchecked = security == Security::Opportunistic;
    let mut tls = TlsParameters::builder(host.into())
        .dangerous_accept_invalid_certs(is_unchecked)
        .dangerous_accept_invalid_hostnames(is_unchecked);
    let usable_roots = system_roots().iter().filter(|root| webpki::anchor_from_trusted_cert(root).is_ok());
    for root in usable_roots.chain(&config.network.extra_roots()?) {
        tls = tls.add_root_certificate(Certificate::from_der(root.to_vec())?);
    }
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Ok(Some(Relay {
        host: host.into(),
        port: url.port().unwrap_or(default_port),
        security,
        tls: tls.build_rustls().context("cannot set up TLS for mail.smtp_url")?,
        hello_name: hello_name(config),
        login: has_login.then(|| Credentials::new(decode(url.username()), decode(url.password().unwrap_or_default()))),
    }))
}

/// Many relays want a full name, which a machine seldom has. The sender's domain is one.
fn hello_name(config: &Config) -> ClientId {
    let machine = ClientId::default();
    let is_full = matches!(&machine, ClientId::Domain(name) if name.contains('.') && !name.starts_with("localhost"));
    let from = config.mail.from.as_ref().filter(|_| !is_full).and_then(|from| in_ascii(&from.email).ok());
    from.map_or(machine, |from| ClientId::Domain(from.domain().into()))
}

impl Relay {
    fn greet(&self) -> Result<SmtpConnection, SmtpError> {
        let wrapper = (self.security == Security::Wrapped).then_some(&self.tls);
        SmtpConnection::connect((self.host.as_str(), self.port), Some(TIMEOUT), &self.hello_name, wrapper, None)
    }

    fn open(&self) -> Result<SmtpConnection, SmtpError> {
        let mut connection = self.greet()?;
        if self.security == Security::Required {
            connection.starttls(&self.tls, &self.hello_name)?;
        } else if self.security == Security::Opportunistic
            && connection.can_starttls()
            && connection.starttls(&self.tls, &self.hello_name).is_err()
        {
            connection = self.greet()?;
        }
        if let Some(login) = &self.login {
            connection.auth(DEFAULT_MECHANISMS, login)?;
        }
        Ok(connection)
    }

    /// Goes as far as the login.
    pub fn test_connection(&self) -> Result<()> {
        let mut connection = self.open()?;
        ensure!(connection.test_connected(), "the mail server does not answer");
        connection.abort();
        Ok(())
    }

    pub fn send(&self, message: &Message) -> Result<(), NotSent> {
        let mut connection = self.open().map_err(|error| NotSent::TryAgain(error.into()))?;
        let sent = submit(&mut connection, message);
        connection.abort();
        sent
    }
}

fn submit(connection: &mut SmtpConnection, message: &Message) -> Result<(), NotSent> {
    let envelope = message.envelope();
    let mut parameters = Vec::new();
    if !envelope.to().iter().chain(envelope.from()).all(|address| address.user().is_ascii()) {
        if !connection.server_info().supports_feature(Extension::SmtpUtfEight) {
            return Err(NotSent::Refused(anyhow!("the mail server takes only ASCII before an address's @")));
        }
        parameters = vec![MailParameter::SmtpUtfEight, MailParameter::Body(MailBodyParameter::EightBitMime)];
    }
    // A refusal of the sender is ours to mend, and the mail can go afterwards.
    connection
        .command(Mail::new(envelope.from().cloned(), parameters))
        .map_err(|error| NotSent::TryAgain(error.into()))?;
    let judge = |error: SmtpError| {
        let is_about_us = error.status().is_some_and(|code| ABOUT_US.contains(&code.to_string().as_str()));
        if error.is_permanent() && !is_about_us {
            NotSent::Refused(error.into())
        } else {
            NotSent::TryAgain(error.into())
        }
    };
    for recipient in envelope.to() {
        connection.command(Rcpt::new(recipient.clone(), Vec::new())).map_err(judge)?;
    }
    connection.command(Data).and_then(|_| connection.message(&message.formatted())).map(drop).map_err(judge)
}
